/* ring_pause TOSSES ROUNDS: fills a ring with branches that don't compress. Then, for each round,
 * prints the longest that it was kept from running, in ms: with no snapshot, and around one. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define WINDOW_MILLISECONDS 400
#define WORK_BETWEEN_READINGS 1000

static volatile uint64_t sink;

__attribute__((noinline)) static void snapshot_here(void)
{
	sink++;
}

__attribute__((noinline)) static void heads(void)
{
	sink *= 3;
}

static double milliseconds(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static double longest_pause(void (*first)(void))
{
	double start = milliseconds();
	double longest = 0;
	first();
	for (double last = start; last < start + WINDOW_MILLISECONDS;) {
		for (int i = 0; i < WORK_BETWEEN_READINGS; i++)
			sink = sink * sink + 1;
		double now = milliseconds();
		longest = now - last > longest ? now - last : longest;
		last = now;
	}
	return longest;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	uint64_t state = 1;
	for (long tosses = strtol(argv[1], NULL, 10); tosses > 0; tosses--) {
		state = state * 6364136223846793005U + 1442695040888963407U;
		if (state >> 63)
			heads();
	}
	longest_pause(heads);
	for (long rounds = strtol(argv[2], NULL, 10); rounds > 0; rounds--) {
		double without = longest_pause(heads);
		printf("%f %f\n", without, longest_pause(snapshot_here));
	}
	return 0;
}
