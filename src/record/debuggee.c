/* Starting and ending a recording that is debugged. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/shm.h>

#include "base/cleanup.h"
#include "engine/bell.h"
#include "record/debuggee_parts.h"
#include "record/supervise.h"
#include "trail/lock.h"

#define FLUSH_PATIENCE_SECONDS 600

static struct trail_error *make_area(struct debug_link *link)
{
	void *area = NULL;
	struct trail_error *err = segment_share(sizeof(*link->area), &link->area_number, &area);
	if (err)
		return err;
	link->area = area;
	link->owner = geteuid();
	link->area->halting = 1;
	link->area->wishes.experiment = -1;
	return NULL;
}

/* The debugger's own thread may be waiting for anything, so a signal to end is acted on here. */
static void *record_in_background(void *argument)
{
	struct debuggee *debuggee = argument;
	debuggee->failure = recording_run(&debuggee->recording, &debuggee->outcome);
	if (debuggee->link.end_signal) {
		signal(debuggee->link.end_signal, SIG_DFL);
		pthread_sigmask(SIG_SETMASK, &debuggee->link.mask, NULL);
		raise(debuggee->link.end_signal);
	}
	debuggee->recorder_has_ended = true;
	recording_wake_debugger(&debuggee->recording);
	return NULL;
}

static struct trail_error *start_recorder(struct debuggee *debuggee)
{
	recording_init(&debuggee->recording, &debuggee->options);
	debuggee->recording.debugger = &debuggee->link;
	sigset_t taken = supervise_signals(&debuggee->recording);
	pthread_sigmask(SIG_BLOCK, &taken, &debuggee->link.mask);
	int failure = pthread_create(&debuggee->recorder, NULL, record_in_background, debuggee);
	if (!failure)
		return NULL;
	pthread_sigmask(SIG_SETMASK, &debuggee->link.mask, NULL);
	shmdt(debuggee->link.area);
	return error_system(failure, "can't start a thread");
}

/* What /proc won't tell stays empty, and GDB then asks the user for the file. */
static void describe_attached(int pid, struct debug_program *out)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/%d/exe", pid);
	if (readlink(path, out->path, sizeof(out->path) - 1) < 0)
		out->path[0] = '\0';
	snprintf(path, sizeof(path), "/proc/%d/auxv", pid);
	AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC);
	if (read(file, out->auxv, sizeof(out->auxv)) < 0)
		out->auxv[0] = 0;
}

struct trail_error *debuggee_start(const struct debuggee_options *options, struct debuggee **out,
				   int *status)
{
	AUTO_FREE struct debuggee *allocated = calloc(1, sizeof(*allocated));
	*status = RECORD_STATUS_FAILED;
	if (!allocated)
		return error_no_memory();
	allocated->options = options->record;
	allocated->link.shares_terminal = options->shares_terminal;
	allocated->link.takes_stdio = options->takes_stdio;
	struct trail_error *err = make_area(&allocated->link);
	err = err ? err : start_recorder(allocated);
	if (err)
		return err;

	struct debuggee *debuggee = TAKE(allocated);
	struct debuggee_event event;
	debuggee_wait(debuggee, &(struct debuggee_run){0}, &event);
	if (event.kind != DEBUGGEE_ENDED) {
		if (options->record.pid)
			describe_attached(options->record.pid, &debuggee->link.area->program);
		*out = debuggee;
		return NULL;
	}
	struct record_outcome outcome;
	err = debuggee_finish(debuggee, &outcome);
	free(outcome.path);
	*status = outcome.status ? outcome.status : RECORD_STATUS_FAILED;
	return err ? err
		   : error_new(TRAIL_ERROR_SYSTEM, "the program ended before it could be stopped");
}

uint32_t debuggee_pid(const struct debuggee *debuggee)
{
	return (uint32_t)debuggee->link.pid;
}

const char *debuggee_trail_path(const struct debuggee *debuggee)
{
	return debuggee->link.path;
}

void debuggee_flush(struct debuggee *debuggee)
{
	recording_flush(&debuggee->recording, FLUSH_PATIENCE_SECONDS);
}

bool debuggee_has_state(const struct debuggee *debuggee)
{
	return debuggee->link.area->has_state;
}

void debuggee_program(const struct debuggee *debuggee, struct debug_program *out)
{
	*out = debuggee->link.area->program;
	out->path[sizeof(out->path) - 1] = '\0';
	out->auxv[DEBUG_AUXV_WORDS - 2] = 0;
}

struct debug_wishes *debuggee_wishes(struct debuggee *debuggee)
{
	return &debuggee->link.area->wishes;
}

struct trail_error *debuggee_share_experiment(struct debuggee *debuggee, size_t size, void **out)
{
	int number = -1;
	void *memory = NULL;
	struct trail_error *err = size ? segment_share(size, &number, &memory) : NULL;
	if (err)
		return err;
	if (size)
		segment_give(number, debuggee->link.owner);
	if (debuggee->experiment)
		shmdt(debuggee->experiment);
	debuggee_wishes(debuggee)->experiment = number;
	*out = debuggee->experiment = memory;
	return NULL;
}

/* The recorder can't trust the last run in a killed thread's log, unless it has read it before. */
void debuggee_kill(struct debuggee *debuggee)
{
	debuggee_flush(debuggee);
	debuggee->is_killed = true;
	HOLD_LOCK(&debuggee->recording.lock);
	if (debuggee->link.pid && !debuggee->link.has_ended)
		kill(debuggee->link.pid, SIGKILL);
}

void debuggee_let_go(struct debuggee *debuggee)
{
	HOLD_LOCK(&debuggee->recording.lock);
	struct debug_wishes *wishes = debuggee_wishes(debuggee);
	point_table_clear(&wishes->points);
	wishes->points_version++;
	wishes->experiment = -1;
	debuggee->link.has_left = true;
	SHARED_STORE(debuggee->link.area->halting, 0);
	FOR_EACH_DEBUGGED (server, debuggee) {
		struct debug_mailbox *mailbox = mailbox_of(server);
		if (server->is_held && !server->is_reported && mailbox->stop.reason == DEBUG_SIGNAL)
			mailbox->resumption.signal = mailbox->stop.number;
		SHARED_STORE(mailbox->is_debugged, 0);
		debuggee_release(server);
	}
	if (debuggee->recording.servers)
		eventfd_write(debuggee->recording.wake_main, 1);
}

struct trail_error *debuggee_finish(struct debuggee *debuggee, struct record_outcome *out)
{
	if (!debuggee->link.has_left && !debuggee->is_killed)
		(debuggee->options.pid ? debuggee_let_go : debuggee_kill)(debuggee);
	pthread_join(debuggee->recorder, NULL);
	pthread_sigmask(SIG_SETMASK, &debuggee->link.mask, NULL);
	struct trail_error *err = debuggee->failure;
	*out = debuggee->outcome;
	shmdt(debuggee->link.area);
	if (debuggee->experiment)
		shmdt(debuggee->experiment);
	free(debuggee->link.path);
	free(debuggee->threads);
	free(debuggee);
	return err;
}
