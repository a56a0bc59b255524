/* Many threads or processes.
 *   crowd threads N      N threads, all alive at once
 *   crowd processes N    N short children, one after another: by fork, and every fifth by spawn
 *   crowd busy N ROUNDS  N threads that each do the same work */
#include <err.h>
#include <pthread.h>
#include <spawn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define THREADS_MAX 4096
#define ITEMS 2000

static pthread_barrier_t everyone;
static long rounds;

static void *meet(void *number)
{
	pthread_barrier_wait(&everyone);
	return number;
}

static int compare(const void *left, const void *right)
{
	uint32_t a = *(const uint32_t *)left;
	uint32_t b = *(const uint32_t *)right;
	return (a > b) - (a < b);
}

static void *sort_repeatedly(void *unused)
{
	(void)unused;
	uint32_t items[ITEMS];
	uint32_t state = 1;
	for (long round = 0; round < rounds; round++) {
		for (size_t i = 0; i < ITEMS; i++)
			items[i] = state = state * 1664525 + 1013904223;
		qsort(items, ITEMS, sizeof(*items), compare);
		state += items[ITEMS / 2];
	}
	return (void *)(uintptr_t)state;
}

static uintptr_t run_threads(unsigned count, void *(*body)(void *))
{
	static pthread_t threads[THREADS_MAX];
	if (count > THREADS_MAX || pthread_barrier_init(&everyone, NULL, count))
		errx(2, "from 1 to %d threads", THREADS_MAX);
	for (uintptr_t i = 0; i < count; i++) {
		if (pthread_create(&threads[i], NULL, body, (void *)i))
			errx(1, "can't start thread %zu", i);
	}
	uintptr_t sum = 0;
	for (unsigned i = 0; i < count; i++) {
		void *result;
		pthread_join(threads[i], &result);
		sum += (uintptr_t)result;
	}
	return sum;
}

static uintptr_t run_processes(unsigned count)
{
	uintptr_t sum = 0;
	for (unsigned i = 0; i < count; i++) {
		pid_t child = -1;
		if (i % 5 == 4)
			posix_spawn(&child, "/bin/true", NULL, NULL, (char *[]){"true", NULL},
				    NULL);
		else if ((child = fork()) == 0)
			_exit((int)(i % 100));
		int status;
		if (child < 0 || waitpid(child, &status, 0) != child || !WIFEXITED(status))
			errx(1, "child %u failed", i);
		sum += (uintptr_t)WEXITSTATUS(status);
	}
	return sum;
}

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "see the comment in crowd.c");
	unsigned count = (unsigned)strtoul(argv[2], NULL, 10);
	rounds = argc > 3 ? strtol(argv[3], NULL, 10) : 0;
	if (!strcmp(argv[1], "processes"))
		printf("%zu\n", run_processes(count));
	else
		printf("%zu\n", run_threads(count, rounds ? sort_repeatedly : meet));
	return 0;
}
