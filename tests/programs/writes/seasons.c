/* A long run in which one page is busy and quiet by turns. Prints how often `rare` was written. */
#include <stdio.h>
#include <unistd.h>

#define SEASONS 9
#define SEASON_ROUNDS 6000000

struct {
	volatile long early;
	volatile long rare;
	volatile long busy;
} page __attribute__((aligned(4096)));

static __attribute__((noinline)) void write_early(void)
{
	page.early = 42;
}

int main(void)
{
	volatile long elsewhere = 0;
	write_early();
	for (int season = 0; season < SEASONS; season++) {
		volatile long *counter = season % 4 == 1 ? &page.busy : &elsewhere;
		for (long round = 0; round < SEASON_ROUNDS; round++) {
			*counter += round;
			if (round % 1000000 == 0)
				getppid();
		}
		page.rare += season % 3 == 0 ? 1 : 0;
	}
	printf("%d\n", SEASONS);
	return 0;
}
