/* Acts out programs in a synthetic trail, using the functions of stage.S. Each has 64 slots, and
 * each slot holds one instruction. */
#ifndef TESTS_ANALYSIS_STAGE_H
#define TESTS_ANALYSIS_STAGE_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include <cmocka.h>

#include "analysis/profile.h"
#include "support/trail_builder.h"

/* In the order of stage.S. The letters go on from C to T. */
enum actor {
	MAIN,
	A,
	B,
	C,
	T = A + 19,
	A_COLD,
	HANDLER,
	RESTORER,
	SETJMP,
	LONGJMP,
	SWAPCONTEXT,
	SETCONTEXT,
	RAISE,
	FIND_FDE,
	THUNK,
	RESOLVER,
	NAMELESS,
};

#define SLOTS 64u

/* Add this to an ending to make the block's first instruction load the stack pointer. */
#define LOADING_SP 0x100u

enum {
	RUN_ON = TRAIL_ENDING_NONE,
	BRANCH = TRAIL_ENDING_BRANCH,
	JUMP = TRAIL_ENDING_JUMP,
	INDIRECT = TRAIL_ENDING_INDIRECT_JUMP,
	CALL = TRAIL_ENDING_CALL,
	RETURN = TRAIL_ENDING_RETURN,
	SYSCALL = TRAIL_ENDING_SYSCALL,
};

struct stage {
	struct trail_builder *builder;
	uint32_t module;
	uint32_t twin;	 /* if set, a copy of the module that holds every other letter */
	uint32_t stream; /* that acts next */
	struct known_block *known;

	/* After stage_open(). */
	struct trail *trail;
	struct symbols *symbols;
	struct stacks *stacks;
};

/* Its stream has run nothing yet. */
struct stage *stage_create(void);
void stage_destroy(struct stage *stage);

void stage_add_twin(struct stage *stage);

uint64_t stage_address(unsigned actor, unsigned slot);
uint64_t stage_now(const struct stage *stage);

/* Runs `count` instructions from that slot. */
void act(struct stage *stage, unsigned actor, unsigned slot, unsigned count, unsigned ending);

/* `handler` is 0 for a fatal signal. */
void act_signal(struct stage *stage, uint64_t pc, uint64_t handler);
void act_event(struct stage *stage, enum trail_event_kind kind);

/* The system call in glibc's swapcontext and setcontext. */
void act_set_mask(struct stage *stage, uint64_t loaded, uint64_t saved);

/* Ends the acting. Calling it again starts afresh, as a new process would. */
void stage_open(struct stage *stage);

/* The same, with snapshots so close together that a short trail stands for a long one. */
void stage_open_indexed(struct stage *stage);

/* Outermost first, such as "main a >b ?c !handler": `>` is tail-called, `?` inferred, `!` a signal
 * frame and `^` inherited. The text lasts until the next call. */
const char *stack_text(struct stage *stage, uint64_t position);

/* Of all the streams, or only the range. */
struct profile stage_profile(struct stage *stage, struct profile_request request,
			     struct selection_range *range);

/* An empty row if there is none. */
struct profile_row row_named(const struct profile *profile, const char *name);

void flip_byte(const char *path, off_t offset);

void assert_ok(struct trail_error *error);

#endif
