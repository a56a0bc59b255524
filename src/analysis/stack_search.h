/* Finding frames and lanes. A depth of 0 means none.
 *
 * A chain is a called frame with the frames that were tail-called from it. It is one frame on the
 * machine's own stack, and has the return address of its base. */
#ifndef ANALYSIS_STACK_SEARCH_H
#define ANALYSIS_STACK_SEARCH_H

#include "analysis/stack_state.h"

static inline bool frame_returns_to(const struct frame *frame, uint64_t address)
{
	return frame->site.end == address &&
	       !(frame->flags & (FRAME_ROOT | STACK_TAIL_CALLED | STACK_SIGNAL));
}

static inline size_t lane_chain_base(const struct lane *lane, size_t depth)
{
	while (lane->frames[depth].flags & STACK_TAIL_CALLED)
		depth--;
	return depth;
}

static inline size_t lane_caller(const struct lane *lane, size_t depth)
{
	return depth ? lane_chain_base(lane, depth) - 1 : 0;
}

/* The innermost frame from `inner` out to `outer` that runs in the function. */
static inline size_t lane_find_region(const struct lane *lane, size_t inner, size_t outer,
				      uint32_t function)
{
	for (size_t depth = inner; depth > 0 && depth >= outer; depth--)
		if (lane->frames[depth].region == function)
			return depth;
	return 0;
}

/* Likewise, one that returns to the address. */
size_t lane_find_return(const struct lane *lane, size_t inner, size_t outer, uint64_t address);

/* The frame that longjmp or an exception most likely means by arriving at `to`. */
size_t lane_find_landing(const struct lane *lane, size_t inner, const struct piece *to,
			 bool *certain);

bool lane_has_setjmp(const struct lane *lane);

struct lane *suspended_find_saved(struct tracker *tracker, uint64_t context);

/* A lane with a frame near its top that returns to `to`, or that called setjmp in its function. */
struct lane *suspended_find_waiting(struct tracker *tracker, const struct piece *to, size_t *depth);

#endif
