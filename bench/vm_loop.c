/* Runs in a guest, and calls the function that tracepoints and breakpoints are set on. */
#include <stdlib.h>

static volatile unsigned long total;

static __attribute__((noinline)) void probe(unsigned long value)
{
	total += value;
}

static __attribute__((noinline)) void milestone(unsigned long number)
{
	total = number;
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		milestone((unsigned long)i);
		for (unsigned long left = strtoul(argv[i], NULL, 10); left > 0; left--)
			probe(left);
	}
	milestone((unsigned long)argc);
	return 0;
}
