/* Threads contend for a priority-inheriting lock, whose word the kernel writes. */
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <time.h>

#include "check.h"

#define THREADS 6
#define ROUNDS 1000

static pthread_mutex_t lock;
static int total;

static void *contend(void *unused)
{
	for (int i = 0; i < ROUNDS; i++) {
		pthread_mutex_lock(&lock);
		int seen = total;
		if (i % 3 == 0)
			sched_yield();
		total = seen + 1;
		pthread_mutex_unlock(&lock);
		for (volatile int k = 0; k < i; k++)
			continue;
		if (i % 2 == 0)
			sched_yield();
	}
	return unused;
}

static void *wait_briefly(void *result)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	*(int *)result = pthread_mutex_timedlock(&lock, &now);
	return NULL;
}

int main(void)
{
	pthread_mutexattr_t attributes;
	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
	require("a lock", pthread_mutex_init(&lock, &attributes) == 0);

	pthread_t threads[THREADS];
	for (int i = 0; i < THREADS; i++)
		require("a thread", pthread_create(&threads[i], NULL, contend, NULL) == 0);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	check("no update is lost", total == THREADS * ROUNDS);

	int result = 0;
	pthread_mutex_lock(&lock);
	require("a thread", pthread_create(threads, NULL, wait_briefly, &result) == 0);
	pthread_join(*threads, NULL);
	check("a wait times out", result == ETIMEDOUT && pthread_mutex_unlock(&lock) == 0);
	return check_status();
}
