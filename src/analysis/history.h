/* A trail as a sequence of instructions, source lines, calls or events. */
#ifndef ANALYSIS_HISTORY_H
#define ANALYSIS_HISTORY_H

#include "analysis/selection.h"
#include "analysis/stopwatch.h"
#include "isa/accesses.h"
#include "symbols/value.h"

enum history_view {
	HISTORY_INSTRUCTIONS,
	HISTORY_LINES,
	HISTORY_CALLS,
	HISTORY_EVENTS
};

/* The most calls that are listed as already open. */
#define HISTORY_CALLERS_MAX 16

enum history_item_kind {
	HISTORY_ITEM_INSTRUCTION,
	HISTORY_ITEM_LINE,
	HISTORY_ITEM_CALL,
	HISTORY_ITEM_CALLER, /* a call that was already open where the listing starts */
	HISTORY_ITEM_OUTER,  /* `repeats` more such calls, outside those that are listed */
	HISTORY_ITEM_UNWIND, /* frames were left without returning; `function` runs next */
	HISTORY_ITEM_RESUME, /* a coroutine's frame is back */
	HISTORY_ITEM_EVENT,
	HISTORY_ITEM_END, /* of a call that was listed too long ago to be given its duration there
			   */
};

/* Of a longer access, only the first bytes are kept. */
#define HISTORY_BYTES_MAX 64

struct history_access {
	struct isa_access range;
	bool has_loaded, has_stored;
	uint8_t loaded[HISTORY_BYTES_MAX];
	uint8_t stored[HISTORY_BYTES_MAX];
};

/* Borrowed for the call that it is passed to. */
struct history_item {
	enum history_item_kind kind;
	struct trail_position position;
	const struct symbol_function *function; /* may be NULL for an event or an unwinding */
	/* The instruction, the line's first one, the call's site, or where a signal struck. All
	 * zero if unknown. */
	struct stack_place place;
	size_t depth; /* in the tree of calls, from 0 */

	struct trail_moment moment; /* only with a clock; an event has its own time instead */

	/* An instruction. */
	const uint8_t *bytes;
	uint8_t size;
	uint8_t isa;

	/* A line. `file` is NULL for code that has no lines, or is folded. */
	struct symbol_frame source;

	/* A call. */
	uint32_t flags;		  /* enum stack_flag */
	uint64_t repeats;	  /* like calls in a row that show nothing inside; at least 1 */
	uint64_t instructions;	  /* in all of those; 0 for any other call */
	bool has_duration;	  /* only with a clock */
	bool finished;		  /* or else it was suspended, or the range ended first */
	struct duration duration; /* of all the repeats */

	/* An event. In the view of events, a system call comes with its result, if it has one. */
	const struct trail_event *event;
	const int64_t *result;

	/* Only with a replay. */
	bool lacks_state;
	struct values arguments; /* see call_values.h */
	struct values returned;
	const struct history_access *accesses; /* not NULL for an instruction */
	size_t access_count;
};

struct history_query {
	enum history_view view;
	uint64_t last;	      /* only the last so many; 0 for all */
	const char *function; /* as for symbols_function_matches(); may be NULL */
	bool unfolded; /* show what the C runtime does inside, stubs, and each repeated call */
	bool shows_switches; /* among instructions or lines, show which thread each CPU goes on to
			      */
	bool continues;	     /* an earlier listing led up to this, and has named the open calls */

	void *context;
	bool (*item)(void *context, const struct history_item *item); /* false stops */
	void (*damage)(void *context, struct trail_error *error);     /* takes the error */
	stacks_progress_fn *progress;				      /* may be NULL */
	struct trail_clock *clock;				      /* for times; may be NULL */
};

/* What a query works with. Only the view of calls uses `stacks`. */
struct history_sources {
	const struct trail *trail;
	struct symbols *symbols;
	struct stacks *stacks;
	struct trail_replay *replay; /* for the values of calls and instructions; may be NULL */
};

struct history_outcome {
	uint64_t folded_calls;
	bool function_seen;
};

/* Events are merged across the ranges. The other views give one range after another, and apply
 * `last` to each stream's final one. Memory does not grow with the output. */
struct trail_error *history_list(const struct history_sources *sources,
				 const struct selection *selection,
				 const struct history_query *query, struct history_outcome *out);

#endif
