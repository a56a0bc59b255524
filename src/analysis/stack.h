/* Call stacks, worked out from flow alone. docs/stacks.md gives the rules.
 *
 * The first query deep into a stream costs one pass over what precedes it. That pass leaves
 * snapshots behind, in memory and in the user's cache, and later queries start from those. */
#ifndef ANALYSIS_STACK_H
#define ANALYSIS_STACK_H

#include <backtrail/cursor.h>

#include "symbols/symbols.h"

/* A deeper stack loses its outer half, and is then `truncated`. */
#define STACK_DEPTH_MAX (1u << 20)

enum stack_flag {
	/* Its start was not seen, or it is the likeliest of several that fit. */
	STACK_INFERRED = 1 << 0,
	/* Jumped to by the frame outside it, which the machine's own stack no longer holds. */
	STACK_TAIL_CALLED = 1 << 1,
	/* A signal's or an exception's handler, or the restorer that the handler returned into. */
	STACK_SIGNAL = 1 << 2,
	/* A PLT entry, a retpoline or a restorer. What it jumps to takes its place. */
	STACK_STUB = 1 << 3,
	/* Entered before the fork that made this stream; `entered` is the stream's start. */
	STACK_INHERITED = 1 << 4,
	/* It stands for one or more frames in modules that were left out of the recording. */
	STACK_FILTERED = 1 << 5,
};

/* An instruction. `module` and `offset` are what symbols.h takes. */
struct stack_place {
	uint64_t address;
	uint64_t offset;
	uint32_t module;
};

struct stack_frame {
	const struct symbol_function *function;
	/* The call or jump that entered it, or the instruction that a signal interrupted. It lies
	 * in the frame outside this one. All zero if unknown. */
	struct stack_place call_site;
	uint64_t return_address;       /* 0 if unknown */
	struct trail_position entered; /* of its first instruction */
	uint32_t flags;
};

/* A return to an address that no call pushed: a smashed stack, or a hand-made context switch. */
struct stack_stray_return {
	struct trail_position position; /* of the return instruction; stream 0 if there was none */
	uint64_t target;
	uint64_t expected; /* 0 if unknown */
};

struct call_stack {
	/* Innermost first. Frame 0 stands at `place`, and frame N at `frames[N - 1].call_site`. */
	struct stack_frame *frames;
	size_t depth;
	/* The instruction at the position. At a stream's end, the one that a fatal signal stopped
	 * at, or else the last that ran. After a return to a wild address it is that return. */
	struct stack_place place;
	bool joined_late;		 /* calls before the trail, or in a gap, are unknown */
	bool truncated;			 /* outer frames were dropped */
	bool damaged;			 /* a damaged chunk hid outer frames */
	struct stack_stray_return stray; /* the latest; ask for the stack there to see the truth */
};

/* Answers questions about one trail. It belongs to one thread at a time. */
struct stacks;

/* Told of instructions as a pass gets through them, from the calling thread. */
typedef void stacks_progress_fn(uint64_t instructions);

/* Borrows the trail and the symbols. `progress` may be NULL. */
struct trail_error *stacks_create(const struct trail *trail, struct symbols *symbols,
				  stacks_progress_fn *progress, struct stacks **out);

/* Accepts NULL. */
void stacks_destroy(struct stacks *stacks);

/* Call it before the trail is refreshed. The snapshots stay. */
struct trail_error *stacks_let_go(struct stacks *stacks);

/* For a thread that turns out to have run more at this position than was known. */
void stacks_forget_after(struct stacks *stacks, struct trail_position at);

/* The stack that instruction `at` runs in; at the stream's end, the last one. A crash on a callee's
 * first instruction shows the callee. On a CPU, it is that of the running thread, whose positions
 * its frames have. Fails with TRAIL_ERROR_RANGE. */
struct trail_error *stacks_at(struct stacks *stacks, struct trail_position at,
			      struct call_stack *out);

/* Accepts a zeroed stack. */
void call_stack_release(struct call_stack *stack);

enum stack_change {
	STACK_ENTER,
	STACK_LEAVE,   /* by its own return, or by that of a function it jumped to */
	STACK_UNWIND,  /* without a return: longjmp, an exception, exec, a gap */
	STACK_SUSPEND, /* its coroutine is switched out; inner frames come first */
	STACK_RESUME,  /* and back in; outer frames come first */
};

/* Any function may be NULL. What they are given is borrowed for the call. `depth` counts frames:
 * the outermost has depth 1, and a run has the depth of its frame. */
struct stack_visitor {
	void *context;
	/* Once, first, for each frame that is live where the walk starts, outermost first. */
	void (*initial)(void *context, const struct stack_frame *frame, size_t depth);
	/* `at` is the position of the first instruction after the change. */
	void (*change)(void *context, enum stack_change change, const struct stack_frame *frame,
		       size_t depth, struct trail_position at);
	/* A run comes after the changes that lead to it, and lies within one frame. An event or a
	 * gap comes before the changes that it causes. Return false to stop the walk. */
	bool (*step)(void *context, const struct trail_step *step, size_t depth);
	/* Takes the error for a damaged chunk, which then counts as a gap. If NULL, the walk fails.
	 */
	void (*damage)(void *context, struct trail_error *error);
};

/* Walks from before the events at `from` up to instruction `to`, which is left out. The events at
 * `to` are included only if that is the stream's end. Frames still live there get no change. */
struct trail_error *stacks_walk(struct stacks *stacks, struct trail_position from, uint64_t to,
				const struct stack_visitor *visitor);

/* Called after a run, with the visitor's context. It may go on from there, if it moves the tracker
 * along itself, and then returns true. The visitor is told nothing of that stretch. */
struct flow_ahead;
typedef bool stack_skim_fn(void *context, struct flow_ahead *ahead);

/* stacks_walk(), with that function unless it is NULL. */
struct trail_error *stacks_skim(struct stacks *stacks, struct trail_position from, uint64_t to,
				const struct stack_visitor *visitor, stack_skim_fn *skim);

#endif
