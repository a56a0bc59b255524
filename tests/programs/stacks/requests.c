/* Serves 100,000 requests. The one whose number is given, from 1, also rebuilds a table. */
#include <stdlib.h>

#include "probe.h"

#define REQUESTS 100000

static volatile unsigned table[4096];

static FUNCTION void rebuild_table(void)
{
	for (unsigned i = 0; i < sizeof(table) / sizeof(*table); i++)
		table[i] = i * i;
}

static FUNCTION void handle_request(long number, long slow)
{
	if (number == slow)
		rebuild_table();
	for (long i = 0; i <= number % 10; i++)
		table[i]++;
}

int main(int argc, char **argv)
{
	long slow = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
	for (long number = 1; number <= REQUESTS; number++)
		handle_request(number, slow);
	return 0;
}
