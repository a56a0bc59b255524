/* Serves requests that are quick, but for one that spins and one that sleeps. For each, it prints
 * its own readings of the clocks: around the call, and just inside it. */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#define REQUESTS 200
#define SPINNER 50
#define SLEEPER 120
#define SPIN_NANOSECONDS 20000000
#define SLEEP_NANOSECONDS 60000000

struct readings {
	int64_t wall;
	int64_t cpu;
};

static struct readings inside[REQUESTS];
static struct readings around[REQUESTS];

static int64_t now(clockid_t clock)
{
	struct timespec time;
	clock_gettime(clock, &time);
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

static __attribute__((noinline)) void spin(void)
{
	for (int64_t end = now(CLOCK_THREAD_CPUTIME_ID) + SPIN_NANOSECONDS;
	     now(CLOCK_THREAD_CPUTIME_ID) < end;)
		for (volatile int i = 0; i < 100000; i++)
			continue;
}

static __attribute__((noinline)) void doze(void)
{
	nanosleep(&(struct timespec){0, SLEEP_NANOSECONDS}, NULL);
}

__attribute__((noinline)) void serve(int request);

void serve(int request)
{
	inside[request].wall = -now(CLOCK_MONOTONIC);
	inside[request].cpu = -now(CLOCK_THREAD_CPUTIME_ID);
	if (request == SPINNER)
		spin();
	if (request == SLEEPER)
		doze();
	inside[request].cpu += now(CLOCK_THREAD_CPUTIME_ID);
	inside[request].wall += now(CLOCK_MONOTONIC);
}

static void *serve_all(void *unused)
{
	for (int i = 0; i < REQUESTS; i++) {
		around[i].wall = -now(CLOCK_MONOTONIC);
		around[i].cpu = -now(CLOCK_THREAD_CPUTIME_ID);
		serve(i);
		around[i].cpu += now(CLOCK_THREAD_CPUTIME_ID);
		around[i].wall += now(CLOCK_MONOTONIC);
	}
	return unused;
}

int main(int count, char **arguments)
{
	pthread_t thread;
	if (count < 2 || strcmp(arguments[1], "thread") != 0)
		serve_all(NULL);
	else if (pthread_create(&thread, NULL, serve_all, NULL) || pthread_join(thread, NULL))
		return 1;
	for (int i = 0; i < REQUESTS; i++)
		printf("%ld %ld %ld %ld\n", inside[i].wall, inside[i].cpu, around[i].wall,
		       around[i].cpu);
	return 0;
}
