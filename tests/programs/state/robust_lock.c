/* A process is killed while it holds a robust lock in shared memory, so the kernel passes it on. */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

int main(void)
{
	pthread_mutex_t *lock = mmap(NULL, sizeof(*lock), PROT_READ | PROT_WRITE,
				     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	int ends[2];
	require("set-up", lock != MAP_FAILED && pipe(ends) == 0);
	pthread_mutexattr_t attributes;
	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
	pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	pthread_mutex_init(lock, &attributes);

	pid_t child = fork();
	require("fork", child >= 0);
	if (child == 0) {
		pthread_mutex_lock(lock);
		require("write", write(ends[1], "", 1) == 1);
		pause();
	}
	char byte;
	require("read", read(ends[0], &byte, 1) == 1);
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
	check("its owner is known to be dead", pthread_mutex_trylock(lock) == EOWNERDEAD);
	return check_status();
}
