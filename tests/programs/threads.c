/* `threads count`: thread N calls `counted` N * 1000 times.
 * `threads rally`: two threads on two CPUs pass a turn to and fro, with no system call. That takes
 * moments in parallel, but a time slice for each pass if they take turns on one CPU. */
#include "check.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>

enum {
	COUNTERS = 8,
	PASSES = 400000,
};

static atomic_long total, turn;
static pthread_barrier_t all_started;

__attribute__((noinline)) static void counted(void)
{
	total++;
}

static void *count(void *number)
{
	pthread_barrier_wait(&all_started);
	for (long i = 0; i < ((long)number + 1) * 1000; i++)
		counted();
	return NULL;
}

static void move_to_nth_cpu(long n)
{
	cpu_set_t allowed, chosen;
	require("sched_getaffinity", !sched_getaffinity(0, sizeof allowed, &allowed));
	CPU_ZERO(&chosen);
	for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &allowed) && n-- == 0)
			CPU_SET(cpu, &chosen);
	require("sched_setaffinity", !sched_setaffinity(0, sizeof chosen, &chosen));
}

static void *rally(void *side)
{
	move_to_nth_cpu((long)side);
	for (long mine = (long)side; mine < PASSES; mine += 2) {
		while (turn != mine)
			__builtin_ia32_pause();
		turn = mine + 1;
	}
	return NULL;
}

static void run_threads(long number, void *(*work)(void *))
{
	pthread_t threads[COUNTERS];
	for (long i = 0; i < number; i++)
		require("pthread_create", !pthread_create(&threads[i], NULL, work, (void *)i));
	for (long i = 0; i < number; i++)
		pthread_join(threads[i], NULL);
}

int main(int argc, char **argv)
{
	if (argc > 1 && strcmp(argv[1], "rally") == 0) {
		run_threads(2, rally);
		check("every pass made", turn == PASSES);
	} else {
		pthread_barrier_init(&all_started, NULL, COUNTERS);
		run_threads(COUNTERS, count);
		check("every call made", total == 1000 * COUNTERS * (COUNTERS + 1) / 2);
	}
	return check_status();
}
