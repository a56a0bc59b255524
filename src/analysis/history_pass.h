/* What history's views share. */
#ifndef ANALYSIS_HISTORY_PASS_H
#define ANALYSIS_HISTORY_PASS_H

#include "analysis/history_queue.h"
#include "analysis/history_values.h"

enum function_trait {
	TRAIT_KNOWN = 1,
	TRAIT_WANTED = 2,  /* it matches the query's function */
	TRAIT_RUNTIME = 4, /* in the C or C++ runtime, or a PLT stub */
	TRAIT_LOADER = 8,  /* in the dynamic linker */
};

/* One walk forwards. For `last`, earlier passes only count, and the final one skips the excess. */
struct history_pass {
	const struct history_sources *sources;
	const struct history_query *query;
	struct selection_range range;
	uint64_t skip;	  /* entries to hold back; UINT64_MAX while counting */
	uint64_t entries; /* so far; events among other things are not entries */
	uint64_t merged;  /* calls that were shown as repeats of another */
	bool stopped;
	struct history_outcome outcome;

	struct trail_error *error;
	uint8_t *traits; /* by function id */
	size_t trait_capacity;
	struct stack_place last_block; /* the latest run's, to place a signal */
	uint64_t last_block_reach;     /* bytes from there, up to where it may fall through to */
	uint64_t unreported;	       /* instructions, for progress */

	bool timing; /* this walk has a clock, and shows something */
	struct stopwatch watch;
	struct history_queue queue; /* only for calls with durations or results */
	uint64_t ticket;	    /* in the queue, of the latest item if it waits there; or 0 */
	struct history_values values;
};

/* Whether the next entry will be shown. */
static inline bool history_is_showing(const struct history_pass *pass)
{
	return pass->entries >= pass->skip;
}

/* The stopwatch's reading. */
static inline struct trail_moment history_moment(const struct history_pass *pass)
{
	const struct stopwatch *watch = &pass->watch;
	return (struct trail_moment){watch->now.time, watch->now.off_cpu, watch->measured};
}

/* Counts an entry, and shows it unless it is held back. */
void history_add_entry(struct history_pass *pass, const struct history_item *item);

/* Takes `item->returned`. */
void history_show(struct history_pass *pass, const struct history_item *item);

/* Stops the walk with the error, which it takes, unless that is NULL. */
void history_fail(struct history_pass *pass, struct trail_error *error);

/* Whether the event matters among the query's entries. */
bool history_shows_event(const struct history_query *query, const struct trail_event *event);

/* Shows it if it does, and if it comes after the first entry that was shown. */
void history_add_event(struct history_pass *pass, const struct trail_event *event, size_t depth);

void history_note_run(struct history_pass *pass, const struct trail_step *run);

/* Takes the error. */
void history_note_damage(struct history_pass *pass, struct trail_error *error);

/* Bits of enum function_trait. */
unsigned history_traits(struct history_pass *pass, const struct symbol_function *function);

struct trail_error *history_walk_code(struct history_pass *pass);
struct trail_error *history_walk_calls(struct history_pass *pass);
struct trail_error *history_merge_events(const struct trail *trail,
					 const struct selection *selection,
					 const struct history_query *query);

#endif
