/* Picks out the steps of a chunk that can change the stack. This is the only loop that every step
 * goes through, so all that it knows of a run is one word. */
#ifndef ANALYSIS_STACK_PICK_H
#define ANALYSIS_STACK_PICK_H

#include "analysis/stack_fold.h"

/* A key's low byte is the run's length. A step between two functions is always a turn. */
#define KEY_TURNS_IN (1u << 8)	/* so is any step to this run */
#define KEY_TURNS_OUT (1u << 9) /* ... or from it */
#define KEY_FUNCTION_SHIFT 10

/* Room that is needed past a turn for each step. */
#define PICK_SPARE_TURNS 8u

static inline uint32_t run_key(uint32_t function, uint32_t count)
{
	bool fits = function < 1u << (32 - KEY_FUNCTION_SHIFT);
	return (fits ? function << KEY_FUNCTION_SHIFT : KEY_TURNS_IN | KEY_TURNS_OUT) | count;
}

/* `keys` has one for each run. Returns the chunk's instructions. */
uint32_t pick_turns(const struct flow *flow, const uint32_t *keys, struct run_turn *turns,
		    uint32_t *turn_count);

#endif
