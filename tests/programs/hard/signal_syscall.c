/* Signals and blocking calls: EINTR, SA_RESTART, and a pending signal that ppoll or sigsuspend
 * releases. */
#include "check.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

static int pipe_ends[2];
static volatile int seen;
static volatile bool feed_pipe;

static void on_signal(int number)
{
	(void)number;
	seen++;
	if (feed_pipe && seen == 3 && write(pipe_ends[1], "x", 1) != 1)
		_exit(2);
}

static long interrupted_read(int flags)
{
	seen = 0;
	feed_pipe = flags & SA_RESTART;
	sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_signal, .sa_flags = flags}, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){{0, 20000}, {0, 20000}}, NULL);
	char byte;
	long result = read(pipe_ends[0], &byte, 1);
	if (result < 0)
		result = -errno;
	setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
	return result;
}

int main(void)
{
	require("pipe", !pipe(pipe_ends));
	check("EINTR", interrupted_read(0) == -EINTR);
	check("SA_RESTART", interrupted_read(SA_RESTART) == 1);

	sigset_t blocked, none;
	sigemptyset(&none);
	sigemptyset(&blocked);
	sigaddset(&blocked, SIGUSR1);
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL);
	sigprocmask(SIG_BLOCK, &blocked, NULL);
	seen = 0;
	feed_pipe = false;
	raise(SIGUSR1);
	check("ppoll", !seen && ppoll(NULL, 0, &(struct timespec){1, 0}, &none) < 0 && seen == 1);
	raise(SIGUSR1);
	check("sigsuspend", sigsuspend(&none) < 0 && seen == 2);
	return check_status();
}
