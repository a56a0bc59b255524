#include "hardware/perf_ring.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

/* CoreSight's frames are this long, and PT may start at any byte. */
#define SNAPSHOT_ALIGNMENT 16u

/* The head does not count laps, so the bytes before a pause show whether it is still there. */
struct pause {
	size_t head;
	uint8_t before[48];
};

static size_t page_size(void)
{
	return (size_t)sysconf(_SC_PAGESIZE);
}

/* The kernel heeds a ring's tail only if it is mapped writable. */
int perf_ring_map(struct perf_ring *ring, int descriptor, size_t data_size, size_t aux_size,
		  bool overwrites)
{
	size_t size = page_size() + data_size;
	void *page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
	if (page == MAP_FAILED)
		return errno;
	*ring = (struct perf_ring){page, data_size, .aux_size = aux_size};
	if (!aux_size)
		return 0;
	ring->page->aux_offset = size;
	ring->page->aux_size = aux_size;
	void *aux = mmap(NULL, aux_size, PROT_READ | (overwrites ? 0 : PROT_WRITE), MAP_SHARED,
			 descriptor, (off_t)size);
	ring->aux = aux == MAP_FAILED ? NULL : aux;
	return ring->aux ? 0 : errno;
}

void perf_ring_unmap(struct perf_ring *ring)
{
	if (ring->aux)
		munmap((void *)ring->aux, ring->aux_size);
	if (ring->page)
		munmap(ring->page, page_size() + ring->data_size);
	bytes_release(&ring->pauses);
	*ring = (struct perf_ring){0};
}

struct trail_error *perf_ring_read_records(struct perf_ring *ring, perf_record_fn *take,
					   void *context)
{
	const uint8_t *data = (const uint8_t *)ring->page + page_size();
	uint64_t head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
	uint64_t tail = ring->page->data_tail;
	uint8_t whole[UINT16_MAX];
	struct trail_error *err = NULL;
	while (tail != head && !err) {
		/* Records are multiples of 8 bytes, so a header never wraps. */
		size_t at = tail & (ring->data_size - 1);
		struct perf_event_header header;
		memcpy(&header, data + at, sizeof(header));
		if (header.size < sizeof(header) || header.size % sizeof(header) ||
		    header.size > MIN(head - tail, ring->data_size))
			return error_new(TRAIL_ERROR_CORRUPT,
					 "the kernel's ring holds an impossible record");
		size_t before_end = ring->data_size - at;
		if (header.size > before_end)
			memcpy(mempcpy(whole, data + at, before_end), data,
			       header.size - before_end);
		err = take(context, header.size > before_end ? whole : data + at);
		tail += header.size;
	}
	__atomic_store_n(&ring->page->data_tail, tail, __ATOMIC_RELEASE);
	return err;
}

/* From `at` to the ring's end, and then so many bytes from its start. */
static void copy_around(const struct perf_ring *ring, size_t unit, size_t at, size_t wrapped,
			struct bytes_out *out)
{
	size_t end = ring->aux_size - ring->aux_size % unit;
	if (at < end)
		put_bytes(out, ring->aux + at, end - at);
	put_bytes(out, ring->aux, wrapped);
}

void perf_ring_read_trace(struct perf_ring *ring, size_t unit, struct perf_ring_trace *out)
{
	uint64_t head = __atomic_load_n(&ring->page->aux_head, __ATOMIC_ACQUIRE);
	size_t size = MIN(head - ring->aux_tail, ring->aux_size);
	size_t at = (head - size) & (ring->aux_size - 1);
	*out = (struct perf_ring_trace){.offset = head - size,
					.was_full = size + unit >= ring->aux_size};
	if (at + size >= ring->aux_size)
		copy_around(ring, unit, at, at + size - ring->aux_size, &out->bytes);
	else if (size)
		put_bytes(&out->bytes, ring->aux + at, size);
	ring->aux_tail = head;
}

void perf_ring_free_trace(struct perf_ring *ring)
{
	__atomic_store_n(&ring->page->aux_tail, ring->aux_tail, __ATOMIC_RELEASE);
}

static struct pause pause_at(const struct bytes_out *trace, size_t at, size_t head)
{
	struct pause pause = {.head = head};
	size_t size = MIN(at, sizeof(pause.before));
	memcpy(pause.before, trace->data + at - size, size);
	return pause;
}

/* It keeps those that the ring has not overwritten, and adds the present one. */
static void find_pauses(struct perf_ring *ring, size_t unit, size_t head,
			struct perf_ring_trace *out)
{
	struct pause *pauses = (void *)ring->pauses.data;
	size_t count = ring->pauses.size / sizeof(*pauses);
	size_t lap = ring->aux_size - ring->aux_size % unit;
	size_t kept = 0;
	for (size_t i = 0, latest = 0; i < count; i++) {
		size_t since = (head + lap - pauses[i].head) % lap;
		size_t at = out->bytes.size - MIN(since, out->bytes.size);
		struct pause now = pause_at(&out->bytes, at, pauses[i].head);
		if (at <= latest || memcmp(&now, &pauses[i], sizeof(now)) != 0)
			continue;
		pauses[kept++] = now;
		put_bytes(&out->pauses, &at, sizeof(at));
		latest = at;
	}
	ring->pauses.size = kept * sizeof(*pauses);
	struct pause newest = pause_at(&out->bytes, out->bytes.size, head);
	put_bytes(&ring->pauses, &newest, sizeof(newest));
	out->bytes.failed |= ring->pauses.failed || out->pauses.failed;
}

/* Here the head may be only an offset in the ring, so zeros are all that shows it has not wrapped.
 */
void perf_ring_snapshot(struct perf_ring *ring, size_t unit, struct perf_ring_trace *out)
{
	size_t head =
		__atomic_load_n(&ring->page->aux_head, __ATOMIC_ACQUIRE) & (ring->aux_size - 1);
	size_t used = head;
	while (used < ring->aux_size && !ring->aux[used])
		used++;
	size_t step = unit > 1 ? unit : SNAPSHOT_ALIGNMENT;
	size_t oldest = used < ring->aux_size ? MAX(head, used - used % step) : ring->aux_size;
	*out = (struct perf_ring_trace){.offset = oldest < ring->aux_size ? ring->aux_size + oldest
									  : 0};
	copy_around(ring, unit, oldest, head, &out->bytes);
	if (out->bytes.size)
		find_pauses(ring, unit, head, out);
}

bool perf_ring_time_conversion(const struct perf_ring *ring, struct perf_time_conversion *out)
{
	const volatile struct perf_event_mmap_page *page = ring->page;
	for (;;) {
		uint32_t sequence = __atomic_load_n(&ring->page->lock, __ATOMIC_ACQUIRE);
		bool is_known = page->cap_user_time_zero;
		*out = (struct perf_time_conversion){page->time_shift, page->time_mult,
						     page->time_zero};
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
		if (page->lock == sequence && sequence % 2 == 0)
			return is_known;
	}
}
