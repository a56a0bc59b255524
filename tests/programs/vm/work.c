/* Calls, recursion and indirect jumps, with no library and no absolute address. */
#include "work.h"

static __attribute__((noinline)) unsigned halve(unsigned value)
{
	return value / 2 + 1;
}

static __attribute__((noinline)) unsigned scramble(unsigned value)
{
	return value * 2654435761u >> 7;
}

/* Its return leads to the very block that it ends. */
static __attribute__((noinline)) unsigned descend(unsigned depth, volatile unsigned *sum)
{
	if (depth == 0)
		return 1;
	unsigned below = descend(depth - 1, sum);
	*sum += below;
	return below + depth;
}

__attribute__((noinline)) unsigned step(unsigned round, unsigned value)
{
	unsigned (*volatile pick)(unsigned) = round % 4 ? scramble : halve;
	volatile unsigned sum = 0;
	return pick(value) + descend(round % 8, &sum) + sum;
}

unsigned work(unsigned rounds)
{
	unsigned value = 1;
	for (unsigned round = 0; round < rounds; round++)
		value = step(round, value);
	return value;
}
