#include "record/supervise.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "record/server.h"
#include "trail/lock.h"

#define STRAGGLER_NOTICE_MILLISECONDS 2000

static sigset_t taken_signals(void)
{
	static const int numbers[] = {SIGCHLD, SIGINT,	SIGQUIT, SIGTERM,
				      SIGHUP,  SIGUSR1, SIGUSR2, SIGALRM};
	sigset_t set;
	sigemptyset(&set);
	for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++)
		sigaddset(&set, numbers[i]);
	return set;
}

void supervise_prepare(struct inheritance *inheritance)
{
	/* A failed write must be an error, and a message must not stop a recorder that is in the
	 * background because the program took the terminal. */
	sigset_t blocked = taken_signals();
	sigaddset(&blocked, SIGPIPE);
	sigaddset(&blocked, SIGXFSZ);
	sigaddset(&blocked, SIGTTOU);
	sigprocmask(SIG_BLOCK, &blocked, &inheritance->mask);
	sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &inheritance->child_action);
}

static void note_end_of_launched(struct recording *recording, int wait_status)
{
	HOLD_LOCK(&recording->lock);
	recording->launched_has_ended = true;
	recording->wait_status = wait_status;
	pthread_cond_broadcast(&recording->changed);
	for (struct server *server = recording->servers; server; server = server->next) {
		if (server->process && server->process->is_launched && !server->end_is_near)
			servers_hurry(recording, server->process);
	}
}

static void stop(struct recording *recording)
{
	HOLD_LOCK(&recording->lock);
	recording->stopping = true;
	pthread_cond_broadcast(&recording->changed);
	servers_hurry(recording, NULL);
}

/* The terminal signals the whole group, except that it hangs up on a session's leader alone. */
static bool program_has_it_too(const struct signalfd_siginfo *info, pid_t launched)
{
	if (info->ssi_code == SI_KERNEL)
		return info->ssi_signo == SIGINT || info->ssi_signo == SIGQUIT ||
		       (info->ssi_signo == SIGHUP && getsid(0) != getpid());
	return info->ssi_pid == (uint32_t)launched;
}

static void take_signal(struct recording *recording, const struct signalfd_siginfo *info,
			pid_t launched)
{
	int number = (int)info->ssi_signo;
	int status;
	if (recording->launched_has_ended) {
		if (number == SIGINT || number == SIGQUIT || number == SIGTERM || number == SIGHUP)
			stop(recording);
	} else if (number != SIGCHLD) {
		if (!program_has_it_too(info, launched))
			kill(launched, number);
	} else if (waitpid(launched, &status, WNOHANG) == launched) {
		note_end_of_launched(recording, status);
	}
}

static bool is_over(struct recording *recording)
{
	HOLD_LOCK(&recording->lock);
	return recording->launched_has_ended && !recording->servers;
}

void supervise(struct recording *recording, pid_t launched)
{
	sigset_t taken = taken_signals();
	AUTO_CLOSE int signals = signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK);
	int status = 0;
	if (launched && signals < 0)
		waitpid(launched, &status, 0);
	if (!launched || signals < 0)
		note_end_of_launched(recording, status);

	for (bool told = false; !is_over(recording);) {
		struct pollfd sources[] = {{.fd = signals, .events = POLLIN},
					   {.fd = recording->wake_main, .events = POLLIN}};
		bool may_tell = recording->launched_has_ended && !told;
		if (poll(sources, 2, may_tell ? STRAGGLER_NOTICE_MILLISECONDS : -1) == 0) {
			recording->options->notify(
				"the program has ended, but some of its children "
				"run on; Ctrl-C stops recording them");
			told = true;
		}
		struct signalfd_siginfo info;
		eventfd_t unused;
		if (sources[1].revents)
			eventfd_read(recording->wake_main, &unused);
		while (read(signals, &info, sizeof(info)) > 0)
			take_signal(recording, &info, launched);
	}
}
