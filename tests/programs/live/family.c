/* Makes a child in the way that its argument says. */
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define THREADS 3
#define ROUNDS 4

static char *program;
static long total;

static void add(long amount)
{
	total += amount;
}

static int await(pid_t child)
{
	int status = -1;
	waitpid(child, &status, 0);
	return status;
}

static int run_forked(const char *how)
{
	pid_t child = fork();
	if (child)
		return await(child);
	add(10);
	add(20);
	if (strcmp(how, "crash") == 0)
		abort();
	if (strcmp(how, "exec") == 0)
		execl(program, program, "new", NULL);
	_exit(3);
}

static int run_spawned(void)
{
	pid_t child = 0;
	posix_spawn(&child, program, NULL, NULL, (char *[]){program, "new", NULL}, environ);
	return await(child);
}

static void *breed(void *unused)
{
	for (int i = 0; i < ROUNDS; i++) {
		if (run_forked("fork") != W_EXITCODE(3, 0) || run_spawned() != W_EXITCODE(5, 0))
			abort();
	}
	return unused;
}

static int run_many(void)
{
	pthread_t threads[THREADS];
	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, breed, NULL);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	return 0;
}

static void ready(void)
{
}

int main(int count, char **words)
{
	const char *how = count > 1 ? words[1] : "fork";
	program = words[0];
	if (strcmp(how, "new") == 0) {
		add(100);
		return 5;
	}
	ready();
	add(1);
	int status = strcmp(how, "spawn") == 0	? run_spawned()
		     : strcmp(how, "many") == 0 ? run_many()
						: run_forked(how);
	add(2);
	printf("status %x\n", (unsigned)status & ~(unsigned)WCOREFLAG);
	return 0;
}
