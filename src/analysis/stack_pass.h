/* Drives the tracker through a selection, and through whatever its stacks depend on. */
#ifndef ANALYSIS_STACK_PASS_H
#define ANALYSIS_STACK_PASS_H

#include "analysis/selection.h"
#include "analysis/stack_index.h"
#include "analysis/stack_scan.h"

struct stacks {
	const struct trail *trail;
	struct symbols *symbols;
	stacks_progress_fn *progress;
	struct stack_index index;
	struct tracker tracker;
	bool never_fold; /* for tests */
};

/* Watches the selected ranges, in order. Each function is given the observer's context, and any
 * may be NULL. */
struct pass_client {
	struct observer observer;
	/* Before each chunk. The functions that it can name all have ids by then. */
	struct trail_error *(*prepare)(void *context, const struct scan_job *job);
	/* Its own copy of tracker_take_turns(). An observer needs this or `piece`. */
	void (*take_turns)(void *context, struct tracker *tracker, const struct scan *scan,
			   struct span turns);
	/* With `take_turns`, unless `folding` asks for none. The fold's frames are on the stack by
	 * then, above `below`, with their numbers as tickets; the observer was not told of them. */
	void (*take_fold)(void *context, const struct scan *scan, const struct fold *fold,
			  struct frame *below, uint64_t position);
	struct fold_request folding;
	/* Or else, and more slowly, every piece after the changes that lead to it. */
	void (*piece)(void *context, const struct piece *piece);
	/* Besides any of those: each ACTION_PIECE and ACTION_STEPS, as it is about to be taken. */
	void (*ran)(void *context, const struct scan *scan, const struct action *action);
	/* Takes the error for a damaged chunk, which counts as a gap. */
	void (*damage)(void *context, struct trail_error *error);
};

/* A range that reaches its stream's end includes the events there, unless it is empty. Leaves the
 * tracker at the end of the last range. */
struct trail_error *stacks_pass(struct stacks *stacks, const struct selection *selection,
				const struct pass_client *client);

#endif
