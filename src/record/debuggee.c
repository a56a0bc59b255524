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
	allocated->link.first.lineage = FIRST_LINEAGE;
	allocated->selected = &allocated->link.first;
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
	return (uint32_t)debuggee->selected->pid;
}

/* A pid may have been used again, and newer processes come earlier among the children. */
void debuggee_select(struct debuggee *debuggee, uint32_t pid)
{
	struct debugged_process *first = &debuggee->link.first;
	struct debugged_process *process = first->next;
	while (process && (uint32_t)process->pid != pid)
		process = process->next;
	if (process || (uint32_t)first->pid == pid)
		debuggee->selected = process ? process : first;
}

void debuggee_forget(struct debuggee *debuggee)
{
	HOLD_LOCK(&debuggee->recording.lock);
	struct debugged_process **link = &debuggee->link.first.next;
	while (*link && *link != debuggee->selected)
		link = &(*link)->next;
	if (*link) {
		*link = debuggee->selected->next;
		free(debuggee->selected);
	}
	debuggee->selected = &debuggee->link.first;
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

static bool is_at_start(struct debuggee *debuggee, uint32_t tid)
{
	HOLD_LOCK(&debuggee->recording.lock);
	const struct server *server = debuggee_find_held(debuggee, tid);
	return server && mailbox_of(server)->stop.reason == DEBUG_STARTED;
}

void debuggee_program(struct debuggee *debuggee, uint32_t tid, struct debug_program *out)
{
	*out = (struct debug_program){0};
	if (is_at_start(debuggee, tid)) {
		struct trail_error *err = debuggee_order(
			debuggee, tid, (struct debug_order){.kind = DEBUG_DESCRIBE_PROGRAM}, NULL);
		if (!err)
			*out = debuggee->link.area->data.program;
		trail_error_destroy(err);
	} else {
		describe_attached(debuggee->selected->pid, out);
	}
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
	HOLD_LOCK(&debuggee->recording.lock);
	debuggee->selected->is_released = true;
	if (debuggee->selected->pid && !debuggee->selected->has_ended)
		kill(debuggee->selected->pid, SIGKILL);
	recording_release_strays(&debuggee->recording, debuggee->selected->lineage);
}

static void release_threads(struct debuggee *debuggee)
{
	HOLD_LOCK(&debuggee->recording.lock);
	debuggee->selected->is_released = true;
	FOR_EACH_DEBUGGED (server, debuggee) {
		struct debug_mailbox *mailbox = mailbox_of(server);
		if (server->is_held && !server->is_reported && mailbox->stop.reason == DEBUG_SIGNAL)
			mailbox->resumption.signal = mailbox->stop.number;
		SHARED_STORE(mailbox->is_debugged, 0);
		server_release_thread(server);
	}
	recording_release_strays(&debuggee->recording, debuggee->selected->lineage);
}

static void leave_recording(struct debuggee *debuggee)
{
	HOLD_LOCK(&debuggee->recording.lock);
	debuggee->link.has_left = true;
	if (debuggee->recording.servers)
		eventfd_write(debuggee->recording.wake_main, 1);
}

void debuggee_let_go(struct debuggee *debuggee)
{
	release_threads(debuggee);
	if (!recording_is_debugged(&debuggee->recording))
		leave_recording(debuggee);
}

struct trail_error *debuggee_finish(struct debuggee *debuggee, struct record_outcome *out)
{
	for (struct debugged_process *process = &debuggee->link.first; process;
	     process = process->next) {
		debuggee->selected = process;
		if (!process->is_released)
			(debuggee->options.pid ? debuggee_let_go : debuggee_kill)(debuggee);
	}
	leave_recording(debuggee);
	pthread_join(debuggee->recorder, NULL);
	pthread_sigmask(SIG_SETMASK, &debuggee->link.mask, NULL);
	struct trail_error *err = debuggee->failure;
	*out = debuggee->outcome;
	shmdt(debuggee->link.area);
	if (debuggee->experiment)
		shmdt(debuggee->experiment);
	while ((debuggee->selected = debuggee->link.first.next))
		debuggee_forget(debuggee);
	free(debuggee->link.path);
	free(debuggee->threads);
	free(debuggee);
	return err;
}
