#include "record/supervise.h"

#include <malloc.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "engine/bell.h"
#include "record/attach.h"
#include "record/server.h"
#include "trail/lock.h"

#define MILLISECOND ((uint64_t)1000000)
#define STRAGGLER_NOTICE (2000 * MILLISECOND)
#define KICK_INTERVAL (50 * MILLISECOND)
#define TRIM_INTERVAL (5000 * MILLISECOND)
#define KICK_ROUNDS_MAX 100
#define NEVER UINT64_MAX

/* Times are since the recording began. */
struct supervisor {
	struct recording *recording;
	pid_t launched;
	uint64_t notice_at;
	uint64_t kick_at;
	uint64_t trim_at;
	uint32_t kick_round;
	uint32_t timers; /* the triggers whose time has not come */
};

static sigset_t signals_for(const struct triggers *triggers)
{
	static const int numbers[] = {SIGCHLD, SIGINT,	SIGQUIT, SIGTERM,
				      SIGHUP,  SIGUSR1, SIGUSR2, SIGALRM};
	sigset_t set;
	sigemptyset(&set);
	for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++)
		sigaddset(&set, numbers[i]);
	FOR_EACH_TRIGGER (index, triggers->of_kind[WHEN_SIGNAL])
		sigaddset(&set, triggers->items[index].when.signal);
	return set;
}

sigset_t supervise_signals(const struct recording *recording)
{
	return signals_for(&recording->triggers);
}

sigset_t supervise_prepare(const struct triggers *triggers, struct inheritance *inheritance)
{
	/* A failed write must be an error, and a message must not stop a recorder that is in the
	 * background because the program took the terminal. */
	sigset_t blocked = signals_for(triggers);
	sigaddset(&blocked, SIGPIPE);
	sigaddset(&blocked, SIGXFSZ);
	sigaddset(&blocked, SIGTTOU);
	sigprocmask(SIG_BLOCK, &blocked, &inheritance->mask);
	sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &inheritance->child_action);
	return signals_for(triggers);
}

static void note_end_of_launched(struct recording *recording, int wait_status)
{
	HOLD_LOCK(&recording->lock);
	recording->launched_has_ended = true;
	if (!recording->options->pid)
		recording->wait_status = wait_status;
	if (!recording->options->pid)
		recording_end_debugged(recording, FIRST_LINEAGE, wait_status);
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
bool supervise_program_has_it_too(int number, int code, pid_t sender, pid_t launched)
{
	if (code == SI_KERNEL)
		return number == SIGINT || number == SIGQUIT ||
		       (number == SIGHUP && getsid(0) != getpid());
	return sender == launched;
}

static bool program_has_it_too(const struct signalfd_siginfo *info, pid_t launched)
{
	return supervise_program_has_it_too((int)info->ssi_signo, info->ssi_code,
					    (pid_t)info->ssi_pid, launched);
}

/* Every channel must say so before the first thread hears of it. */
static void ask_all_to_leave(struct supervisor *supervisor)
{
	struct recording *recording = supervisor->recording;
	HOLD_LOCK(&recording->lock);
	recording->detaching = true;
	pthread_cond_broadcast(&recording->changed);
	supervisor->kick_round++;
	for (struct server *server = recording->servers; server; server = server->next)
		SHARED_STORE(server->segment.channel->leave, 1);
	for (struct server *server = recording->servers; server; server = server->next) {
		if (recording->debugger)
			bell_ring(&server->segment.channel->debug.bell);
		struct process *process = server->process;
		if (!process || process->kicked_in_round == supervisor->kick_round ||
		    SHARED_LOAD(server->segment.channel->state) != CHANNEL_STARTED)
			continue;
		process->kicked_in_round = supervisor->kick_round;
		attach_kick(&server->segment, recording->options->pid);
	}
}

static void detach(struct supervisor *supervisor, uint64_t now)
{
	supervisor->kick_at = now + KICK_INTERVAL;
	if (supervisor->kick_round < KICK_ROUNDS_MAX) {
		ask_all_to_leave(supervisor);
		return;
	}
	supervisor->recording->options->notify(
		"a process is stopped, or can't be interrupted; it will detach when it next runs");
	supervisor->kick_at = NEVER;
	stop(supervisor->recording);
}

/* A parked program would never act on a signal to end. So it is killed, or left if it was attached
 * to, and the trail is completed. Returns whether the signal has been dealt with. */
static bool take_for_debugger(struct supervisor *supervisor, const struct signalfd_siginfo *info)
{
	struct debug_link *debugger = supervisor->recording->debugger;
	int number = (int)info->ssi_signo;
	if (!debugger || !recording_is_debugged(supervisor->recording) ||
	    (number != SIGINT && number != SIGQUIT && number != SIGTERM && number != SIGHUP))
		return false;
	if (debugger->shares_terminal && info->ssi_code == SI_KERNEL && number != SIGHUP)
		return true;
	debugger->end_signal = number;
	if (supervisor->launched)
		return recording_kill_debugged(supervisor->recording);
	supervisor->kick_at = 0;
	return true;
}

static void take_signal(struct supervisor *supervisor, const struct signalfd_siginfo *info)
{
	struct recording *recording = supervisor->recording;
	int number = (int)info->ssi_signo;
	uint32_t triggers = triggers_of_signal(&recording->triggers, number);
	int status;
	if (take_for_debugger(supervisor, info))
		return;
	if (number == SIGCHLD) {
		if (!recording->launched_has_ended &&
		    waitpid(supervisor->launched, &status, WNOHANG) == supervisor->launched)
			note_end_of_launched(recording, status);
	} else if (triggers && recording->store) {
		if (!program_has_it_too(info, 0) || recording->launched_has_ended)
			recording_fire(recording, triggers);
	} else if (!recording->launched_has_ended) {
		if (!program_has_it_too(info, supervisor->launched))
			kill(supervisor->launched, number);
	} else if (!recording->detaching && (number == SIGINT || number == SIGQUIT ||
					     number == SIGTERM || number == SIGHUP)) {
		supervisor->kick_at = 0;
	}
}

static uint64_t earlier(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

/* A ring frees as much as it takes, but in other threads' arenas, and malloc keeps the holes.
 * Returns when it is next due. */
static uint64_t trim_if_due(struct supervisor *supervisor, uint64_t now)
{
	if (!supervisor->recording->options->ring_bytes)
		return NEVER;
	if (now >= supervisor->trim_at) {
		malloc_trim(0);
		supervisor->trim_at = now + TRIM_INTERVAL;
	}
	return supervisor->trim_at;
}

/* Returns how many milliseconds there are until more is due, or -1. */
static int do_what_is_due(struct supervisor *supervisor)
{
	struct recording *recording = supervisor->recording;
	uint64_t now = monotonic_now() - recording->epoch;
	if (supervisor->launched && recording->launched_has_ended && !supervisor->notice_at)
		supervisor->notice_at = now + STRAGGLER_NOTICE;
	if (supervisor->notice_at && now >= supervisor->notice_at) {
		recording->options->notify(
			"the program has ended, but some of its children run on; "
			"Ctrl-C stops recording them");
		supervisor->notice_at = NEVER;
	}

	uint64_t next = supervisor->notice_at ? supervisor->notice_at : NEVER;
	FOR_EACH_TRIGGER (index, supervisor->timers) {
		uint64_t due = recording->triggers.items[index].when.nanoseconds;
		if (now < due) {
			next = earlier(next, due);
			continue;
		}
		supervisor->timers &= ~(1u << index);
		recording_fire(recording, 1u << index);
	}
	if (recording->debugger && recording->debugger->has_left && recording->options->pid &&
	    !recording->detaching)
		supervisor->kick_at = 0;
	if (now >= supervisor->kick_at)
		detach(supervisor, now);
	next = earlier(earlier(next, supervisor->kick_at), trim_if_due(supervisor, now));
	return next == NEVER ? -1 : (int)earlier((next - now) / MILLISECOND + 1, INT32_MAX);
}

static bool is_over(struct recording *recording)
{
	HOLD_LOCK(&recording->lock);
	bool waits_for_exit = !recording->detaching || !recording->store;
	return (recording->launched_has_ended || !waits_for_exit) && !recording->servers;
}

static void run(struct supervisor *supervisor)
{
	struct recording *recording = supervisor->recording;
	sigset_t taken = supervise_signals(recording);
	AUTO_CLOSE int signals = signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK);
	int status = 0;
	if (supervisor->launched && signals < 0)
		waitpid(supervisor->launched, &status, 0);
	if (!supervisor->launched || signals < 0)
		note_end_of_launched(recording, status);

	while (!is_over(recording)) {
		struct pollfd sources[] = {{.fd = signals, .events = POLLIN},
					   {.fd = recording->wake_main, .events = POLLIN}};
		int patience = do_what_is_due(supervisor);
		if (!is_over(recording))
			poll(sources, 2, patience);
		struct signalfd_siginfo info;
		eventfd_t unused;
		if (sources[1].revents)
			eventfd_read(recording->wake_main, &unused);
		while (read(signals, &info, sizeof(info)) > 0)
			take_signal(supervisor, &info);
	}
}

void supervise(struct recording *recording, pid_t launched)
{
	uint64_t timeout = recording->options->timeout;
	run(&(struct supervisor){
		.recording = recording,
		.launched = launched,
		.kick_at = timeout ? monotonic_now() - recording->epoch + timeout : NEVER,
		.timers = recording->triggers.of_kind[WHEN_TIME],
	});
}

void supervise_until_exit(struct recording *recording, pid_t launched)
{
	if (recording->launched_has_ended)
		return;
	recording->options->notify("the time is up and the trail is closed; the program runs on");
	run(&(struct supervisor){recording, launched, .kick_at = NEVER});
}
