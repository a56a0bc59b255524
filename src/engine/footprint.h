/* Code that `--module` leaves out logs no runs, and nothing at all as it branches and loops. It
 * logs a footprint after each call, return and indirect jump, and wherever else a stretch of it may
 * end. That is a word with the block's number, like a run, and a low byte that tells the recorder
 * all that it needs. */
#ifndef ENGINE_FOOTPRINT_H
#define ENGINE_FOOTPRINT_H

#include <backtrail/code.h>
#include <stdbool.h>
#include <stdint.h>

enum {
	FOOTPRINT_ENDING_MASK = 7, /* an enum trail_ending */
	FOOTPRINT_DEPTH_SHIFT = 4, /* two bits: its change to the depth of calls, plus 1 */
	FOOTPRINT_LEAPT = 0x40,	   /* it jumped with a new stack pointer, as longjmp does */
	FOOTPRINT_TAG = 0x80,	   /* which no run's count reaches */
	FOOTPRINT_MAX = 0xef,	   /* stamps lie above */
};

static inline uint32_t footprint_word(uint32_t block, enum trail_ending ending)
{
	uint32_t depth = 1u +
			 (ending == TRAIL_ENDING_CALL || ending == TRAIL_ENDING_INDIRECT_CALL) -
			 (ending == TRAIL_ENDING_RETURN);
	return block << 8 | FOOTPRINT_TAG | depth << FOOTPRINT_DEPTH_SHIFT | ending;
}

static inline bool is_footprint(uint32_t word)
{
	return (word & FOOTPRINT_TAG) && (word & 0xff) <= FOOTPRINT_MAX;
}

static inline int footprint_depth_change(uint32_t word)
{
	return (int)(word >> FOOTPRINT_DEPTH_SHIFT & 3) - 1;
}

#endif
