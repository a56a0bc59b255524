/* Most turns are calls, tail calls and returns that never look below the frames that they made
 * themselves. A stretch of those can be tracked with no knowledge of the stack, on any thread, and
 * folded into the frames that it leaves and a count for each function that it entered.
 *
 * A fold only saves time: taking its turns one by one gives the same result. */
#ifndef ANALYSIS_STACK_FOLD_H
#define ANALYSIS_STACK_FOLD_H

#include "analysis/stack_pieces.h"

/* The deepest that a stretch goes below its start. */
#define FOLD_DEPTH_MAX 1024u

/* From one of a chunk's runs to another, where that may change the stack. Offsets count
 * instructions from the chunk's start. */
struct run_turn {
	uint16_t from;
	uint16_t to;
	uint32_t offset;
};

struct span {
	uint32_t first;
	uint32_t end;
};

enum fold_unit {
	FOLD_NOTHING,
	FOLD_FUNCTIONS,
	/* One function stands for its whole module, and only calls from others count. */
	FOLD_MODULES,
	/* These two give `paths` in place of `counts`, and a frame's number is that of its path. */
	FOLD_STACKS,
	FOLD_CALL_SITES,
};

struct fold_request {
	enum fold_unit unit;
	/* Whether to list each invocation of the function. Called on any thread; may be NULL. */
	bool (*is_sampled)(const void *context, uint32_t function);
	const void *context;
};

struct fold_invocation {
	uint32_t offset;
	uint32_t number; /* among the function's calls in this fold, from 1; 0 for none */
	uint32_t instructions;
};

/* Frames that the fold leaves are counted up to its last turn, but are not among the slowest. */
struct fold_count {
	uint32_t function;
	uint32_t calls;
	uint32_t self;
	uint32_t total;
	struct fold_invocation slowest;
};

/* One way into a function. A fold numbers its own from 1, and may list the same way twice. */
struct fold_path {
	uint32_t function;
	/* FOLD_STACKS: the caller's path, or 0 for the frame under the fold. FOLD_CALL_SITES: the
	 * run whose last instruction is the site. */
	uint32_t from;
	uint32_t calls;
	uint64_t total; /* of every invocation, even one inside another */
};

struct fold_sample {
	uint32_t function;
	uint32_t instructions;
};

struct fold_frame {
	uint32_t function;
	uint32_t caller; /* the run whose last instruction is its site */
	uint32_t offset;
	uint32_t number; /* as in struct fold_invocation */
	uint32_t flags;
};

struct fold {
	struct span turns;
	struct span counts;
	struct span paths;
	struct span samples;
	struct span frames; /* outermost first */
};

/* Those of one chunk. Zero it before first use. */
struct folds {
	struct fold *items;
	struct fold_count *counts;
	struct fold_path *paths;
	struct fold_sample *samples;
	struct fold_frame *frames;
	struct {
		size_t items, counts, paths, samples, frames;
	} used, capacity;
};

void folds_release(struct folds *folds);

/* It belongs to one thread at a time. */
struct folder;

/* NULL if memory runs out. */
struct folder *folder_create(const struct fold_request *request);

/* Accepts NULL. */
void folder_destroy(struct folder *folder);

/* Comes before a chunk that has passages, with the piece that stands for them. */
void folder_expect_passages(struct folder *folder, const struct piece *hidden);

/* Starts on a chunk, given a piece for each of its runs, and empties `out`. */
void folder_start(struct folder *folder, const struct piece *runs, uint32_t count,
		  struct folds *out);

/* Adds the folds that it finds among those turns, and says which they are. Short of memory, it
 * finds fewer. */
struct span folder_fold(struct folder *folder, const struct run_turn *turns, struct span span);

#endif
