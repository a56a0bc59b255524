/* A passage: a gap that stands only for code in modules that were left out. It says enough of what
 * that code did for call stacks to go on across it. docs/format.md gives the bits. */
#ifndef TRAIL_PASSAGE_H
#define TRAIL_PASSAGE_H

#include <backtrail/code.h>
#include <stdbool.h>

#define PASSAGE_COUNT_MAX 0x1fffu

/* The counts leave out the last instruction, which `ending` describes. */
struct passage {
	uint32_t returns; /* from calls that were made before it */
	uint32_t calls;	  /* that it made, and that have not returned */
	enum trail_ending ending;
	bool leapt; /* it jumped with a new stack pointer, as longjmp does, so the counts are off */
};

/* Never 0. */
static inline uint32_t passage_pack(struct passage passage)
{
	uint32_t returns =
		passage.returns < PASSAGE_COUNT_MAX ? passage.returns : PASSAGE_COUNT_MAX;
	uint32_t calls = passage.calls < PASSAGE_COUNT_MAX ? passage.calls : PASSAGE_COUNT_MAX;
	return 1u | (uint32_t)passage.leapt << 1 | (uint32_t)passage.ending << 2 | calls << 5 |
	       returns << 18;
}

static inline struct passage passage_unpack(uint32_t packed)
{
	return (struct passage){
		.returns = packed >> 18 & PASSAGE_COUNT_MAX,
		.calls = packed >> 5 & PASSAGE_COUNT_MAX,
		.ending = (enum trail_ending)(packed >> 2 & 7),
		.leapt = packed & 2,
	};
}

#endif
