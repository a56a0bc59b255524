/* The inside of threads.h: what the reader's other parts need to serve a thread's stream. */
#ifndef TRAIL_THREAD_VIEW_H
#define TRAIL_THREAD_VIEW_H

#include "trail/events.h"
#include "trail/reader.h"
#include "trail/threads.h"

struct cpu_segment {
	struct thread_segment facts; /* `in_thread.stream` is 0 if nothing ran in it */
	const struct stream *cpu;
	const struct cpu_segment *next_on_cpu; /* NULL for the last */
	size_t earlier_here;		       /* context switches before it at the same position */
	size_t first_landmark;		       /* of its CPU's */
	size_t end_landmark;
	uint64_t off_cpu; /* its thread's time between segments so far */
};

/* Instructions of a stored chunk, counted from its first. */
struct flow_slice {
	uint64_t offset;
	uint64_t count;
};

/* threads.c */

/* Makes the segments and the threads of a trail whose streams are CPUs. */
struct trail_error *threads_assemble(struct trail *trail);

/* The index of the stream's segment that holds the instruction, or else of its last. */
size_t threads_find_segment(const struct stream *stream, uint64_t index);

/* thread_flow.c */

/* NULL if out of memory. */
struct slice_cache *slice_cache_create(size_t cpus);

/* Accepts NULL. */
void slice_cache_destroy(struct slice_cache *cache);

struct trail_error *thread_flow_read(const struct trail *trail, const struct flow_chunk *chunk,
				     struct flow *flow);

/* thread_events.c: as their namesakes for any stream. */

struct thread_events;

struct trail_error *thread_events_seek(struct thread_events **events, const struct trail *trail,
				       struct trail_position at, enum trail_side side);
struct trail_error *thread_events_peek(struct thread_events *events, enum direction direction,
				       uint64_t *out);
struct trail_error *thread_events_take(struct thread_events *events, enum direction direction,
				       const struct trail_event **out);
bool thread_events_skip(struct thread_events *events);
void thread_events_destroy(struct thread_events *events);

#endif
