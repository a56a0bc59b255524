/* The part of tracking that needs no stack, and so runs on any thread: decoding a chunk,
 * picking out the steps that can change the stack, and folding them. */
#ifndef ANALYSIS_STACK_SCAN_H
#define ANALYSIS_STACK_SCAN_H

#include "analysis/stack_fold.h"
#include "analysis/stack_rules.h"
#include "trail/chunks.h"

/* The events and instructions of a stream from one position up to another. */
struct scan_job {
	uint32_t stream;
	uint64_t from;
	uint64_t to;
	const struct flow_chunk *chunk; /* holds all the instructions; NULL if there are none */
	bool with_last_events;		/* those at `to` */
	/* Ascending positions, each of which gets an ACTION_STOP before its events. */
	const uint64_t *stops;
	size_t stop_count;
};

enum action_kind {
	ACTION_PIECE,
	ACTION_STEPS, /* whole runs, which follow another whole run */
	ACTION_CUE,
	ACTION_STOP,
	ACTION_DAMAGE,
};

struct step_range {
	struct span steps;
	struct span turns;
	struct span folds;
};

struct action {
	enum action_kind kind;
	uint64_t position;
	union {
		struct piece piece;
		struct step_range range;
		struct cue cue;
		struct trail_error *damage; /* set it to NULL to take it */
	};
};

/* A scanned job. Zero it before first use; scanning into it again reuses its memory. */
struct scan {
	struct trail_error *error; /* other than damage; set it to NULL to take it */
	struct action *actions;
	size_t action_count;
	size_t action_capacity;

	struct flow flow;
	uint64_t base; /* the position of the chunk's first instruction */
	struct run_turn *turns;
	size_t turn_capacity;
	struct folds folds;
	/* One for each of the flow's runs. A run that crosses functions is PIECE_SPLIT, starts like
	 * its first part and ends like its last; the parts come after the runs. */
	struct piece *pieces;
	size_t piece_capacity;
};

void scan_release(struct scan *scan);

/* It belongs to one thread at a time. */
struct scanner;

struct trail_error *scanner_create(const struct trail *trail, struct symbols *symbols,
				   const struct fold_request *folding, struct scanner **out);

/* Accepts NULL. */
void scanner_destroy(struct scanner *scanner);

void scanner_scan(struct scanner *scanner, const struct scan_job *job, struct scan *scan);

#endif
