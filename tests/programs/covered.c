/* Loops, branches and calls whose counts follow from the argument, for the exports. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define SEPARATE __attribute__((noinline))

static volatile int sink;

SEPARATE static void rare(int value)
{
	sink += value;
}

SEPARATE void never_called(int value)
{
	if (value > 3)
		sink = 0;
}

/* A test writes another name over this one. */
SEPARATE void placeholder_for_a_name_that_is_hostile(void)
{
	sink++;
}

static inline int scaled(int value)
{
	return value * sink + 3;
}

SEPARATE static int classify(int value)
{
	if (value % 10 == 0)
		rare(value);
	if (value > 4 && value % 2 == 0)
		return scaled(value);
	if (value < 0)
		never_called(value);
	return 1;
}

static int (*volatile chosen)(int) = classify;

/* Each leaf is reached by a stack of its own. */
static void right(int depth);

SEPARATE static void left(int depth)
{
	if (depth > 0) {
		left(depth - 1);
		right(depth - 1);
	}
	sink++;
}

SEPARATE static void right(int depth)
{
	left(depth);
	sink--;
}

SEPARATE static void dive(int depth)
{
	if (depth > 0)
		dive(depth - 1);
	sink++;
}

int main(int argc, char **argv)
{
	int rounds = (int)strtol(argv[1], NULL, 10);
	unsigned total = 0;
	for (int i = 0; i < rounds; i++)
		total += (unsigned)chosen(i);
	placeholder_for_a_name_that_is_hostile();
	if (argc > 3) {
		left((int)strtol(argv[2], NULL, 10));
		dive((int)strtol(argv[3], NULL, 10));
	}
	printf("%u\n", total);
	return access("/no/such/file", F_OK) == 0;
}
