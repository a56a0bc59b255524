/* An ordinary program for a Linux guest: threads, a signal, new names, and values for tracepoints.
 *   service SEED [PROGRAM]    and then becomes PROGRAM */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "work.h"

#define THREADS 2
#define REQUESTS 5

static unsigned total;

static __attribute__((noinline)) void on_signal(int number)
{
	total += (unsigned)number;
	if (number == SIGUSR2 && total < 2 * SIGUSR2)
		raise(SIGUSR2); /* it waits for this handler's return */
}

static __attribute__((noinline)) void *help(void *unused)
{
	prctl(PR_SET_NAME, "helper");
	work(100);
	return unused;
}

static __attribute__((noinline)) void serve(unsigned request, unsigned value)
{
	printf("serve %d %u %u %u\n", getpid(), request, value, total);
	total += value;
}

int main(int argc, char **argv)
{
	if (argc < 2)
		return 2;
	printf("started %d as %s at %p\n", getpid(), argv[0], (void *)serve);
	pthread_t threads[THREADS];
	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, help, NULL);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	signal(SIGUSR2, on_signal);
	raise(SIGUSR2);

	unsigned value = (unsigned)strtoul(argv[1], NULL, 10);
	for (unsigned request = 0; request < REQUESTS; request++) {
		value = step(request, value) % 1000;
		serve(request, value);
	}
	fflush(stdout);
	if (argc > 2)
		return execv(argv[2], argv + 2);
	prctl(PR_SET_NAME, "renamed");
	serve(REQUESTS, 0);
	return 0;
}
