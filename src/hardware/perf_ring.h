/* The kernel's rings for one CPU or thread: one of records, and perhaps an AUX ring of trace.
 * include/uapi/linux/perf_event.h gives the protocol. */
#ifndef HARDWARE_PERF_RING_H
#define HARDWARE_PERF_RING_H

#include "hardware/perf_order.h"

struct perf_ring {
	struct perf_event_mmap_page *page;
	size_t data_size;
	const uint8_t *aux; /* NULL if it has none */
	size_t aux_size;
	uint64_t aux_tail;
	struct bytes_out pauses; /* where snapshots were taken */
};

/* Sizes are powers of two, of at least a page; `aux_size` may be 0. With `overwrites`, the hardware
 * goes round and round, and only snapshots can be taken. Gives 0, or an errno. */
int perf_ring_map(struct perf_ring *ring, int descriptor, size_t data_size, size_t aux_size,
		  bool overwrites);

/* Accepts a zeroed one. */
void perf_ring_unmap(struct perf_ring *ring);

/* Hands over each record that has come, and frees its room. */
struct trail_error *perf_ring_read_records(struct perf_ring *ring, perf_record_fn *take,
					   void *context);

struct perf_ring_trace {
	struct bytes_out bytes;
	uint64_t offset;
	bool was_full; /* so the kernel may have stopped the hardware, with no record to say so */
	struct bytes_out pauses; /* size_t, ascending: where it stopped for an earlier snapshot */
};

/* Copies the trace that has come. A ring of `unit`-byte records leaves the bytes
 * at its end unused that can't hold one. */
void perf_ring_read_trace(struct perf_ring *ring, size_t unit, struct perf_ring_trace *out);

/* Frees its room, which lets the hardware go on. */
void perf_ring_free_trace(struct perf_ring *ring);

/* All that an overwriting ring holds, oldest first. The event must be disabled. The offset is 0
 * only if it has not wrapped. */
void perf_ring_snapshot(struct perf_ring *ring, size_t unit, struct perf_ring_trace *out);

/* False if the kernel's clock is not the TSC, as in most virtual machines. */
bool perf_ring_time_conversion(const struct perf_ring *ring, struct perf_time_conversion *out);

#endif
