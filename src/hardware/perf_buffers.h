/* The trace that has been read from one ring and is still to be decoded. */
#ifndef HARDWARE_PERF_BUFFERS_H
#define HARDWARE_PERF_BUFFERS_H

#include "hardware/perf_decoder.h"

#define PERF_LOST_RECORDS "the kernel lost the records that say whose the trace is"

/* That of one AUXTRACE record. */
struct perf_buffer {
	struct perf_trace_data data;
	uint64_t offset; /* in all that the ring has held */
	uint64_t reference;
	uint64_t round;
	uint64_t lead; /* how far past that offset the one before it went */
};

/* Zero it before use. */
struct perf_buffers {
	struct bytes_out items;
	size_t first;
	uint64_t count;		   /* that have ever come */
	uint64_t decoded;	   /* of the first */
	uint64_t reached;	   /* the offset at which the last one ends */
	struct bytes_out snapshot; /* the latest that was decoded */
	struct bytes_out scratch;
};

void perf_buffers_release(struct perf_buffers *buffers);

/* Takes its data. */
struct trail_error *perf_buffers_add(struct perf_buffers *buffers, struct perf_buffer buffer);

/* The oldest, or NULL. */
const struct perf_buffer *perf_buffers_peek(const struct perf_buffers *buffers);

void perf_buffers_drop(struct perf_buffers *buffers);

/* Whether all the trace before that offset has come. */
bool perf_buffers_reach(const struct perf_buffers *buffers, uint64_t offset, size_t unit);

/* Decodes up to the end of what an AUX record told of. */
struct trail_error *perf_buffers_decode_fragment(struct perf_buffers *buffers,
						 struct perf_decoder *decoder,
						 struct perf_queue *queue,
						 const struct perf_fragment *fragment,
						 uint64_t offset, uint64_t size);

/* Decodes what is left of the oldest, which may be a snapshot. */
struct trail_error *perf_buffers_decode_next(struct perf_buffers *buffers,
					     struct perf_decoder *decoder,
					     struct perf_queue *queue);

#endif
