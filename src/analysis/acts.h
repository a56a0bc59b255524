/* What threads do, as `match` sees it: calls, returns, jumps, system calls and signals. */
#ifndef ANALYSIS_ACTS_H
#define ANALYSIS_ACTS_H

#include "analysis/selection.h"
#include "analysis/stack_state.h"

enum act_kind {
	ACT_CALL,
	ACT_RETURN,
	ACT_JUMP,
	ACT_RUN, /* control reaches code of another origin than the last */
	ACT_SYSCALL,
	ACT_RESULT,
	ACT_SIGNAL,
	ACT_KINDS
};

enum act_flag {
	ACT_STRAY = 1 << 0,	/* a return to where no call leads back, and no known idiom does */
	ACT_UNMATCHED = 1 << 1, /* that, or a return from code that was never called */
	ACT_INDIRECT = 1 << 2,
	ACT_ANONYMOUS = 1 << 3,
	ACT_WRITABLE = 1 << 4,
	ACT_WRITTEN = 1 << 5,
	ACT_FAILED = 1 << 6,
};

/* Places in `values`. A system call's arguments come first. */
enum {
	ACT_VALUE_RESULT = 6,
	ACT_VALUE_LENGTH, /* the instructions since the last call, return or indirect jump */
	ACT_VALUES
};

struct act {
	enum act_kind kind;
	uint32_t flags;
	uint32_t thread;		/* dense, from 0 */
	struct trail_position position; /* of the instruction that did it; or of the first to run */
	struct stack_place from;
	struct stack_place to;
	uint32_t from_function; /* ids; 0 if unknown */
	uint32_t to_function;
	const char *name;		 /* of a system call or a signal */
	const struct trail_event *event; /* of a system call or its result */
	uint64_t values[ACT_VALUES];
	const struct frame *frames; /* from 1; a call's callers, or else the stack afterwards */
	size_t depth;
};

/* Only `act` and `gap` are required. What they are given is borrowed for the call. */
struct act_visitor {
	void *context;
	uint32_t kinds; /* a bit for each that is wanted */
	/* Return false to stop. */
	bool (*act)(void *context, const struct act *act);
	/* What the thread did just before is unknown. It is also told of each new thread. */
	bool (*gap)(void *context, uint32_t thread);
	/* `previous` is NULL unless control came straight from there. */
	bool (*piece)(void *context, uint32_t thread, const struct trail_step *step,
		      const struct piece *piece, const struct piece *previous);
	/* A frame was entered or resumed. `frame - 1` is its parent. */
	bool (*frame)(void *context, uint32_t thread, const struct frame *frame, size_t depth,
		      bool is_resumed);

	/* Both or neither, and not with the two above. The first says whether a call to the
	 * function, or a return to it with no flags, could matter beyond being of its kind. Those
	 * that can't may be left out, and `passed` is then given a bit for each of their kinds. */
	bool (*could_matter)(void *context, enum act_kind kind, uint32_t function);
	void (*passed)(void *context, uint32_t thread, uint32_t kinds);
};

struct act_source {
	const struct trail *trail;
	struct symbols *symbols;
	struct stacks *stacks;
	const struct selection *threads;
	void *context;
	void (*damage)(void *context, struct trail_error *error);
	/* Whether an earlier walk was given the event. May be NULL. */
	bool (*is_echo)(void *context, struct trail_position event);
	void (*progress)(uint64_t instructions); /* may be NULL */
};

/* Remembers each thread from one walk to the next, so a growing trail can be walked in parts. */
struct acts;

struct trail_error *acts_create(struct acts **out);

/* Accepts NULL. */
void acts_destroy(struct acts *acts);

struct trail_error *acts_walk(struct acts *acts, const struct act_source *source,
			      const struct act_visitor *visitor);

/* After a walk for ACT_RUN: whether the trail tells code of files from other code. */
bool acts_know_mappings(const struct acts *acts);

const char *act_kind_name(enum act_kind kind);

/* Of the flag `1 << bit`; NULL past the last. */
const char *act_flag_name(unsigned bit);

#endif
