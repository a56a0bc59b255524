/* The part of a trail that a reader was asked about. */
#ifndef ANALYSIS_SELECTION_H
#define ANALYSIS_SELECTION_H

#include <backtrail/trail.h>

/* What lies between the positions `stream:from` and `stream:to`: instruction `to` is left out. */
struct selection_range {
	uint32_t stream;
	uint64_t from;
	uint64_t to;
};

/* By ascending stream and position, each within what the trail holds. Only a thread that is a view
 * over CPUs can have several ranges, and those never touch. */
struct selection {
	struct selection_range *ranges;
	size_t count;
};

/* The same instructions, as ranges of threads. Without CPUs, that is a copy. */
struct trail_error *selection_of_threads(const struct trail *trail,
					 const struct selection *selection, struct selection *out);

/* The same instructions, as the stretches that threads ran without a break, in order of their
 * starts. This is the one selection that is not in order of stream. */
struct trail_error *selection_by_time(const struct trail *trail, const struct selection *threads,
				      struct selection *out);

struct trail_error *selection_copy(const struct selection *selection, struct selection *out);

/* What lies in both. */
struct trail_error *selection_intersect(const struct selection *a, const struct selection *b,
					struct selection *out);

/* How many different streams it has. */
size_t selection_stream_count(const struct selection *selection);

/* Accepts a zeroed selection, and leaves one. */
void selection_release(struct selection *selection);

#define AUTO_SELECTION __attribute__((cleanup(selection_release)))

#endif
