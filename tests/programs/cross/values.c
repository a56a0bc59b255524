/* Prints the arguments of each call of mix(), for tracepoints and logged data to be held to. With
 * an argument, it then waits for a debugger to let it go. */
#include <stdint.h>
#include <stdio.h>

#define ROUNDS 50

uint32_t cell;
uint16_t half;
volatile int is_held;

/* GDB 13 cuts the frame base of Clang's code to a local's own width, which the server mends. */
__attribute__((noinline)) uint32_t mix(uint32_t round, uint32_t value)
{
	cell = value * 2654435761u + round;
	half = (uint16_t)(cell >> 9);
	return cell ^ half;
}

__attribute__((noinline)) void finish(void)
{
	fflush(stdout);
	while (is_held)
		continue;
}

int main(int argc, char **argv)
{
	(void)argv;
	uint32_t value = 1;
	is_held = argc > 1;
	for (uint32_t round = 0; round < ROUNDS; round++) {
		uint32_t next = mix(round, value);
		printf("%u %u %u %u\n", round, value, cell, half);
		value = next;
	}
	finish();
	return 0;
}
