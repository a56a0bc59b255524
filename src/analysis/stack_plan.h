/* Works out what a pass must get through. Tracking starts from a snapshot if there is one, and else
 * from the stream's start, which for a forked child means tracking its parent first. */
#ifndef ANALYSIS_STACK_PLAN_H
#define ANALYSIS_STACK_PLAN_H

#include "analysis/stack_pass.h"

/* The stretch of one stream to track. */
struct leg {
	const struct trail_stream *stream;
	const struct selection_range *range; /* its last; NULL if it is only an ancestor */
	uint64_t from;
	uint64_t to;		/* 0 if the stream is not needed */
	struct snapshot *start; /* NULL for an empty stack; a parent's is set during the pass */
	struct stop *stops;	/* by ascending position */
	size_t stop_count;
	size_t stop_capacity;
	size_t job_count;
};

struct stop {
	uint64_t position;
	enum {
		STOP_OPEN,  /* a range begins */
		STOP_CLOSE, /* it ends before the leg does */
		STOP_FORK,
	} kind;
	struct leg *child;
};

struct plan {
	struct leg *legs; /* one for each stream */
	size_t leg_count;
	struct scan_job *jobs; /* of all the legs, in order */
	size_t job_count;
	size_t job_capacity;
	uint64_t *stop_positions; /* likewise */
};

/* Release the plan even after a failure. */
struct trail_error *plan_make(struct stacks *stacks, const struct selection *selection,
			      struct plan *plan);
void plan_release(struct plan *plan);

#endif
