/* Threads as a view over streams that are CPUs.
 *
 * Context events cut a CPU's stream into segments. Opening the trail joins each thread's segments,
 * in order of time, into a stream of its own, numbered from the next thousand above the CPUs'.
 * Whatever takes a stream or a position takes those too, but trail_stream_at() leaves them out.
 * People are shown the CPUs' positions. */
#ifndef TRAIL_THREADS_H
#define TRAIL_THREADS_H

#include <backtrail/trail.h>

/* A stretch that one thread ran on one CPU. It may hold events and no instruction. */
struct thread_segment {
	struct trail_position on_cpu;	 /* where it starts */
	struct trail_position in_thread; /* the same place; stream 0 if the CPU was idle */
	uint64_t instructions;
	uint64_t start_time;
	uint64_t end_time;
	const struct trail_event *context; /* the first that it has; NULL before the CPU has any */
};

bool trail_has_cpus(const struct trail *trail);

/* By ascending id. In a trail with no CPUs, these are its streams. */
size_t trail_thread_count(const struct trail *trail);
const struct trail_stream *trail_thread_at(const struct trail *trail, size_t index);

/* Whether the stream is one of those that the view adds. */
bool trail_is_thread_view(const struct trail *trail, uint32_t stream);

bool trail_is_cpu(const struct trail *trail, uint32_t stream);

/* A CPU's or a thread's segment at `index`, in order; NULL past the last, or with no CPUs. */
const struct thread_segment *trail_segment_at(const struct trail *trail, uint32_t stream,
					      size_t index);

/* The index of the segment that holds the instruction, or else of the stream's last. */
size_t trail_segment_find(const struct trail *trail, struct trail_position at);

/* The thread's position for an index in the segment's CPU, or for the nearest in the segment. */
static inline struct trail_position thread_position_of(const struct thread_segment *segment,
						       uint64_t index)
{
	uint64_t inside = index > segment->on_cpu.index ? index - segment->on_cpu.index : 0;
	inside = inside < segment->instructions ? inside : segment->instructions;
	return (struct trail_position){segment->in_thread.stream,
				       segment->in_thread.index + inside};
}

/* What the machine calls the CPU, or its trace id. */
uint32_t trail_cpu_number(const struct trail *trail, uint32_t stream);

/* Both give the position of the same instruction, and leave alone one that needs no change. A
 * stream's end goes to the end of its last segment. */
struct trail_position trail_position_in_thread(const struct trail *trail, struct trail_position at);
struct trail_position trail_position_on_cpu(const struct trail *trail, struct trail_position at);

#endif
