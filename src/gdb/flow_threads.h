/* The threads that ran one program in one process. Each keeps a place of its own in its history. */
#ifndef GDB_FLOW_THREADS_H
#define GDB_FLOW_THREADS_H

#include "gdb/flow_search.h"

struct flow_thread {
	struct thread_id id;
	const struct trail_stream *stream;
	struct flow_span span;
	struct flow_place place;
};

struct flow_threads {
	struct flow_thread *items; /* free it */
	size_t count;
};

/* Those that share a program with the thread at `start`, oldest first. All stand at their last
 * places. Fails with TRAIL_ERROR_RANGE if that thread ran no instruction there. */
struct trail_error *flow_threads_find(const struct trail *trail, struct trail_position start,
				      struct flow_threads *out);

/* The span of the one at that position. False if it ran no instruction there. */
bool flow_span_at(const struct trail *trail, struct trail_position at, struct flow_span *out);

/* Each gives NULL if there is none. */
struct flow_thread *flow_thread_by_id(const struct flow_threads *threads, struct thread_id id);
struct flow_thread *flow_thread_by_stream(const struct flow_threads *threads, uint32_t stream);

#endif
