/* Where two runs of a program part and meet again. docs/diff.md gives the rules. */
#ifndef ANALYSIS_DIFF_H
#define ANALYSIS_DIFF_H

#include "analysis/shared_code.h"

struct diff_run {
	const struct trail *trail;
	struct symbols *symbols;
	struct stacks *stacks;
	const struct selection *threads;
	void (*damage)(void *context, struct trail_error *error);
	void *context;
};

/* One side of a parting. A position has stream 0 where there is no such instruction. */
struct diff_branch {
	struct trail_position common; /* the last instruction in step with the other run */
	struct trail_position first;  /* the first that is not; none if the thread ended */
	struct trail_position meets;
	uint64_t instructions; /* kept ones, from `first` up to `meets` or the end */
};

struct diff_parting {
	struct diff_branch sides[2];
	bool is_at_gap; /* instructions are missing here, so the runs may not differ at all */
	bool has_gap;	/* some are missing on the way, so no meeting was looked for beyond */
};

/* The same thread in both runs. A range has stream 0 if its run has no such thread. */
struct diff_pair {
	struct selection_range ranges[2];
};

/* Threads are paired by who created them, and in which order. The caller frees the pairs. */
struct trail_error *diff_pair_threads(const struct diff_run runs[2], struct diff_pair **out,
				      size_t *count);

/* Finds the first `most` partings of two threads. `code` holds both runs. */
struct trail_error *diff_align(const struct diff_run runs[2], struct shared_code *code,
			       const struct diff_pair *pair, struct diff_parting *partings,
			       size_t most, size_t *count);

/* The code of one function that only one run executed. */
struct diff_exclusive {
	const struct symbol_function *function;
	size_t first; /* its places in the run's counts */
	size_t end;
	uint64_t instructions; /* distinct ones */
	uint64_t executions;
	bool is_whole; /* the other run never entered it */
};

bool diff_is_exclusive(const struct shared_code *code, int side, struct code_identities *identities,
		       const struct counted_instruction *instruction);

/* In order of module and offset. The caller frees them. */
struct trail_error *diff_find_exclusive(const struct diff_run *run, const struct shared_code *code,
					int side, const struct code_counts *counts,
					struct diff_exclusive **out, size_t *count);

enum {
	SIDE_PASSING,
	SIDE_FAILING
};

/* The outcome of a branch that says most about how its run ends. */
struct diff_suspect {
	uint32_t branch; /* a shared instruction */
	uint32_t edge;
	double score;	 /* the share of failing runs that took it, less that of passing ones */
	double increase; /* how much likelier failure is after taking it than on reaching it */
};

/* Best first. The caller frees them. */
struct trail_error *diff_rank(const struct shared_code *code, struct diff_suspect **out,
			      size_t *count);

#endif
