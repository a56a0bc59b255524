/* For each line of input, takes that many unpredictable branches, which no trail can compress
 * away, and prints a checksum. It starts by printing its pid, and reports SIGINT if asked to. */
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static volatile uint64_t checksum;

__attribute__((noinline)) static void heads(uint64_t state)
{
	checksum += state;
}

__attribute__((noinline)) static void tails(void)
{
	checksum *= 3;
}

static void toss(long times)
{
	static uint64_t state = 1;
	while (times-- > 0) {
		state = state * 6364136223846793005U + 1442695040888963407U;
		if (state >> 63)
			heads(state);
		else
			tails();
	}
}

static void on_interrupt(int number)
{
	static const char message[] = "interrupted\n";
	if (write(STDOUT_FILENO, message, sizeof message - 1) < 0)
		_exit(number);
}

int main(int argc, char **argv)
{
	(void)argv;
	if (argc > 1)
		signal(SIGINT, on_interrupt);
	setlinebuf(stdout);
	printf("%d\n", getpid());
	for (char line[32]; fgets(line, sizeof line, stdin);) {
		toss(strtol(line, NULL, 10));
		printf("%lx\n", checksum);
	}
	return 0;
}
