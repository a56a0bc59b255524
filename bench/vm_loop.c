/* Runs in a guest, and calls the function that tracepoints and breakpoints are set on. */
#include <stdlib.h>

static volatile unsigned long total;

static __attribute__((noinline)) void probe(unsigned long value)
{
	total += value;
}

static __attribute__((noinline)) void milestone(void)
{
	total = 0;
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		milestone();
		for (unsigned long left = strtoul(argv[i], NULL, 10); left > 0; left--)
			probe(left);
	}
	milestone();
	return 0;
}
