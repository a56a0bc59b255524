#include "analysis/stack_hidden.h"

#include "analysis/stack_search.h"

/* Bounds the work for one leap. */
#define LEAP_FRAMES_MAX 1024u

/* A callback that ends with a jump into such code is left by a return that the trail lacks. */
void hidden_take_returns(struct tracker *tracker, uint32_t returns, uint64_t position)
{
	const struct lane *lane = &tracker->lane;
	while (returns > tracker_top(tracker)->hidden_calls) {
		size_t base = lane_chain_base(lane, lane->depth);
		if (!frame_returns_to(&lane->frames[base], HIDDEN_ADDRESS)) {
			tracker_top(tracker)->hidden_calls = 0;
			return;
		}
		returns -= tracker_top(tracker)->hidden_calls + 1;
		tracker_pop_to(tracker, base - 1, STACK_LEAVE, position);
	}
	tracker_top(tracker)->hidden_calls -= returns;
}

void hidden_take_leap(struct tracker *tracker, uint64_t position)
{
	struct lane *lane = &tracker->lane;
	const struct frame *top = tracker_top(tracker);
	size_t outermost = lane->depth > LEAP_FRAMES_MAX ? lane->depth - LEAP_FRAMES_MAX : 1;
	size_t next = lane_find_region(lane, lane->depth - 1, outermost, top->region);
	if (!next)
		return;

	if ((top->flags & STACK_TAIL_CALLED) && cutter_throws(tracker->cutter, top[-1].function))
		tracker_pop_to(tracker, next, STACK_UNWIND, position);

	/* Whatever lies between here and another such frame may have been passed over too. */
	size_t doubted = lane->depth;
	for (size_t depth = lane->depth - 1; depth >= outermost; depth--) {
		if (lane->frames[depth].flags & STACK_FILTERED)
			while (doubted > depth + 1)
				lane->frames[--doubted].flags |= STACK_INFERRED;
	}
}
