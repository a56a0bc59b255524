/* One thread sleeps while another sends it the recorder's wake-up signal, at varying moments.
 * Some land while the sleep is on its way to start again. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "check.h"
#include "engine/protocol.h"

#define KICKS 30000
#define PAUSE_MAX 8191

static atomic_int sleeper;
static atomic_bool has_woken;

static void *sleep_through(void *unused)
{
	sleeper = gettid();
	sleep(100000);
	has_woken = true;
	return unused;
}

int main(void)
{
	pthread_t thread;
	require("a thread", pthread_create(&thread, NULL, sleep_through, NULL) == 0);
	while (!sleeper)
		usleep(1000);
	siginfo_t kick = {.si_signo = KICK_SIGNAL, .si_code = SI_QUEUE};
	kick.si_ptr = (void *)KICK_MARK;
	for (unsigned i = 0; i < KICKS && !has_woken; i++) {
		syscall(SYS_rt_tgsigqueueinfo, getpid(), sleeper, KICK_SIGNAL, &kick);
		for (volatile unsigned spin = i * 97 % PAUSE_MAX; spin; spin--)
			continue;
	}
	usleep(20000);
	check("still asleep", !has_woken);
	return check_status();
}
