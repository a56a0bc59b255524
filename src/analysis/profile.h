/* Exact counts of calls and instructions, and their times. docs/report.md defines each figure. */
#ifndef ANALYSIS_PROFILE_H
#define ANALYSIS_PROFILE_H

#include "analysis/distribution.h"
#include "analysis/selection.h"
#include "analysis/stopwatch.h"

/* The most functions that ran that a pattern may match. */
#define PROFILE_MATCHES_MAX 64

enum profile_grouping {
	PROFILE_BY_FUNCTION,
	PROFILE_BY_LINE,
	PROFILE_BY_MODULE,
	PROFILE_BY_BRANCH, /* only of samples */
};

enum profile_order {
	PROFILE_SORT_SELF,
	PROFILE_SORT_TOTAL,
	PROFILE_SORT_CALLS,
	PROFILE_SORT_SLOWEST,
	PROFILE_SORT_NAME,
	PROFILE_SORT_SELF_TIME,
	PROFILE_SORT_TOTAL_TIME,
	PROFILE_SORT_SLOWEST_TIME,
	PROFILE_SORT_OFF_CPU,
};

struct invocation {
	struct trail_position position; /* of its first instruction */
	uint64_t number;		/* from 1; 0 if there is none */
	uint64_t instructions;
	bool finished; /* it ended within the selection */
	struct duration duration;
};

struct profile_row {
	/* Of the function, the source file or the module. Code that has no line goes by function.
	 */
	const char *name;
	uint32_t line; /* 0 unless `name` is a source file */
	uint32_t module;
	const struct symbol_function *function; /* for a line, the first seen in it; or NULL */
	uint64_t calls;
	uint64_t self;
	uint64_t total;
	struct duration self_time; /* not by line, nor is the next */
	struct duration total_time;

	/* Only by function. */
	struct invocation slowest; /* by instructions */
	struct invocation slowest_by_time;
	struct distribution *distribution; /* of instructions; only with a pattern */
	struct distribution *durations;	   /* likewise, of time */
	bool durations_estimated;	   /* some of them */
};

struct profile {
	struct profile_row *rows;
	size_t count;
	uint64_t instructions; /* in the selection, whatever the pattern */
	struct duration time;  /* likewise, summed over its streams; not by line */
	bool truncated;	       /* a stack grew past STACK_DEPTH_MAX, so some totals are too low */
};

struct profile_request {
	const struct selection *selection;
	enum profile_grouping grouping;
	/* Keeps only the functions that match, or their lines. May be NULL. */
	const char *pattern;
	/* Takes the error for each damaged chunk, which then counts as a gap. May be NULL. */
	void (*damage)(void *context, struct trail_error *error);
	void *context;
};

struct trail_error *profile_make(struct stacks *stacks, const struct profile_request *request,
				 struct profile *out);

/* Adds that of what ran next, and releases it. An invocation that spans both counts as two parts,
 * and distributions are left as they were. */
struct trail_error *profile_add(struct profile *profile, struct profile *later);

void profile_sort(struct profile *profile, enum profile_order order);
void profile_release(struct profile *profile);

#endif
