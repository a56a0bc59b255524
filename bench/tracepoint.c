/* Calls `work` as often as its argument says, and prints how many seconds that took. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

long total;

void work(long round);
void done(void);

__attribute__((noinline)) void work(long round)
{
	total += round;
	__asm__ volatile("" ::: "memory");
}

__attribute__((noinline)) void done(void)
{
	__asm__ volatile("");
}

static double now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(int count, char **arguments)
{
	long rounds = count > 1 ? strtol(arguments[1], NULL, 10) : 0;
	double start = now();
	for (long round = 0; round < rounds; round++)
		work(round);
	printf("\nseconds %.9f\n", now() - start);
	fflush(stdout);
	done();
	return 0;
}
