/* Letting a debuggee's threads run, and stopping them all again. */
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/array.h"
#include "engine/bell.h"
#include "record/attach.h"
#include "record/debuggee_parts.h"
#include "record/target.h"
#include "trail/lock.h"

/* How long a thread that can't stop, such as one inside vfork, holds up the report of another. */
#define STRAGGLER_NANOSECONDS 3000000000u

/* A thread that steps has its turn at once and halts the others, so now and then they go first. */
#define RUNS_PER_HEAD_START 3
#define HEAD_START_MICROSECONDS 200

struct census {
	unsigned held;
	unsigned running;
	bool is_ending;
	bool has_ended;
};

struct waiting {
	const struct debuggee_run *run;
	uint64_t halting_since; /* 0 while they may run */
	bool is_interrupted;
	bool was_suspended;
	bool has_sent_signal;
};

struct server *debuggee_next_server(const struct debuggee *debuggee, struct server *server)
{
	while (server &&
	       (!server->process || server->process->lineage != debuggee->selected->lineage ||
		server->process->was_replaced))
		server = server->next;
	return server;
}

struct server *debuggee_find_held(struct debuggee *debuggee, uint32_t tid)
{
	FOR_EACH_DEBUGGED (server, debuggee) {
		if (server->is_held && server->may_hold_history && mailbox_of(server)->tid == tid)
			return server;
	}
	return NULL;
}

/* A kick that has not worked by the next idle look is sent again: an exec may have refused it. */
static void count_thread(struct debuggee *debuggee, struct server *server, bool is_idle,
			 struct census *census)
{
	struct debug_mailbox *mailbox = mailbox_of(server);
	bool is_parked = server->may_hold_history && SHARED_LOAD(mailbox->is_parked);
	bool is_halting = SHARED_LOAD(debuggee->link.area->halting);
	if (is_parked && !server->is_held && !is_halting && mailbox->stop.reason == DEBUG_HALTED) {
		server_release_thread(server);
		is_parked = false;
	}
	server->is_held = is_parked;
	census->held += is_parked;
	census->running += !is_parked;
	census->is_ending |= server->process->has_exited;
	pid_t tid = (pid_t)SHARED_LOAD(mailbox->tid);
	if (!is_parked && is_halting && tid && (!server->is_kicked || is_idle))
		server->is_kicked =
			attach_kick_thread(server->segment.channel, debuggee->selected->pid, tid);
}

static struct census take_census(struct debuggee *debuggee, bool is_idle)
{
	struct census census = {.has_ended = debuggee->selected->has_ended ||
					     debuggee->recorder_has_ended};
	FOR_EACH_DEBUGGED (server, debuggee) {
		if (!census.has_ended)
			count_thread(debuggee, server, is_idle, &census);
	}
	return census;
}

static bool is_stepping(const struct server *server)
{
	return !server->stays && mailbox_of(server)->resumption.steps;
}

/* A breakpoint that waits is simply met again, so it counts only when it is fresh. */
static bool has_news(const struct server *server, const struct debuggee_run *run, bool is_fresh)
{
	const struct debug_stop *stop = &mailbox_of(server)->stop;
	if (!server->is_held || server->is_reported || server->stays ||
	    stop->reason == DEBUG_HALTED)
		return false;
	if (is_fresh || stop->reason == DEBUG_STARTED || stop->child)
		return true;
	if (stop->reason == DEBUG_STEPPED)
		return is_stepping(server);
	return stop->reason != DEBUG_BREAKPOINT && run->is_wanted(run->context, stop);
}

/* A step that has ended comes first, since GDB would otherwise ask for it again. */
static bool report_stop(struct debuggee *debuggee, const struct debuggee_run *run, bool is_fresh,
			struct debuggee_event *out)
{
	struct server *chosen = NULL;
	FOR_EACH_DEBUGGED (server, debuggee) {
		if (has_news(server, run, is_fresh) && (!chosen || is_stepping(server)))
			chosen = server;
	}
	if (!chosen)
		return false;
	chosen->is_reported = true;
	*out = (struct debuggee_event){DEBUGGEE_STOPPED, mailbox_of(chosen)->tid,
				       mailbox_of(chosen)->stop, 0};
	return true;
}

/* The thread that GDB had selected, or else the oldest. */
static void report_plainly(struct debuggee *debuggee, const struct debuggee_run *run,
			   enum debuggee_event_kind kind, struct debuggee_event *out)
{
	*out = (struct debuggee_event){.kind = kind};
	FOR_EACH_DEBUGGED (server, debuggee) {
		if (server->is_held && (!out->tid || out->tid != run->tid))
			out->tid = mailbox_of(server)->tid;
	}
}

/* The signal that has stopped the process, or 0. Only that of a child can be known. */
static int suspending_signal(const struct debuggee *debuggee)
{
	siginfo_t info = {0};
	waitid(P_PID, (id_t)debuggee->selected->pid, &info, WSTOPPED | WNOHANG | WNOWAIT);
	return info.si_pid ? info.si_status : 0;
}

/* A process that is stopped by job control, or has left the runtime, takes no kick. */
static void insist(struct debuggee *debuggee, struct waiting *waiting, bool is_late)
{
	pid_t pid = debuggee->selected->pid;
	bool is_launched = !debuggee->options.pid && debuggee->selected == &debuggee->link.first;
	if (is_launched ? suspending_signal(debuggee) : task_state(pid) == 'T')
		kill(pid, SIGCONT);
	if (!is_late || !waiting->is_interrupted || waiting->has_sent_signal)
		return;
	debuggee->options.notify("the program can't be stopped here, so it gets a SIGINT");
	waiting->has_sent_signal = true;
	kill(pid, SIGINT);
}

/* Returns whether there is something to report. */
static bool look(struct debuggee *debuggee, struct waiting *waiting, bool is_idle,
		 struct debuggee_event *out)
{
	struct debug_area *area = debuggee->link.area;
	HOLD_LOCK(&debuggee->recording.lock);
	struct census census = take_census(debuggee, is_idle);
	if (census.has_ended) {
		*out = (struct debuggee_event){.kind = DEBUGGEE_ENDED,
					       .wait_status = debuggee->selected->wait_status};
		return true;
	}
	if (census.is_ending || !debuggee->selected->pid)
		return false;
	if (is_idle && suspending_signal(debuggee) == SIGSTOP) {
		waiting->was_suspended = true;
		SHARED_STORE(area->halting, 1);
		take_census(debuggee, true);
	}
	if (!SHARED_LOAD(area->halting)) {
		report_plainly(debuggee, waiting->run, DEBUGGEE_NONE_RUNS, out);
		return census.held && !census.running;
	}

	uint64_t now = monotonic_now();
	waiting->halting_since = waiting->halting_since ? waiting->halting_since : now;
	bool is_late = now - waiting->halting_since > STRAGGLER_NANOSECONDS;
	if (is_idle && census.running)
		insist(debuggee, waiting, is_late && !census.held);
	if (!census.held || (census.running && !is_late))
		return false;
	if (!report_stop(debuggee, waiting->run, true, out))
		report_plainly(debuggee, waiting->run,
			       waiting->was_suspended ? DEBUGGEE_SUSPENDED : DEBUGGEE_INTERRUPTED,
			       out);
	return true;
}

void debuggee_wait(struct debuggee *debuggee, const struct debuggee_run *run,
		   struct debuggee_event *out)
{
	struct debug_area *area = debuggee->link.area;
	struct waiting waiting = {.run = run};
	for (bool is_idle = false;;) {
		uint32_t seen = bell_read(&area->debugger_bell);
		if (look(debuggee, &waiting, is_idle, out))
			return;
		is_idle = !bell_wait(&area->debugger_bell, seen, DEBUGGEE_POLL_MICROSECONDS);
		if (!waiting.is_interrupted && run->is_interrupted && !SHARED_LOAD(area->halting) &&
		    run->is_interrupted(run->context)) {
			waiting.is_interrupted = true;
			SHARED_STORE(area->halting, 1);
		}
	}
}

static bool continues(const struct server *server)
{
	return server->is_held && !server->stays && !is_stepping(server);
}

/* Under `--state`, whichever wakes first is likely to get the turn. Returns whether there were any.
 */
static bool release_others(struct debuggee *debuggee)
{
	struct server *favoured = NULL;
	struct server *oldest = NULL;
	FOR_EACH_DEBUGGED (server, debuggee) {
		if (!continues(server))
			continue;
		oldest = server;
		if (server->stream.id > debuggee->favoured_stream)
			favoured = server;
	}
	favoured = favoured ? favoured : oldest;
	if (!favoured)
		return false;
	debuggee->favoured_stream = favoured->stream.id;
	server_release_thread(favoured);
	FOR_EACH_DEBUGGED (server, debuggee) {
		if (continues(server))
			server_release_thread(server);
	}
	return true;
}

/* A signal is kept until its thread runs. A step that ended while its thread was being stopped for
 * good is no news later. */
static void assign(struct server *server, const struct debuggee_run *run)
{
	struct debug_mailbox *mailbox = mailbox_of(server);
	struct debuggee_action action = {.stays = run->others_stay};
	for (size_t i = 0; i < run->action_count; i++) {
		if (run->actions[i].tid == mailbox->tid)
			action = run->actions[i];
	}
	if (action.stays || !action.how.signal)
		action.how.signal = mailbox->resumption.signal;
	mailbox->resumption = action.how;
	server->stays = action.stays;
	server->is_reported |= action.stays && mailbox->stop.reason == DEBUG_STEPPED;
}

/* Returns false if a stop was waiting to be reported. */
static bool resume(struct debuggee *debuggee, const struct debuggee_run *run,
		   struct debuggee_event *out)
{
	HOLD_LOCK(&debuggee->recording.lock);
	take_census(debuggee, false);
	FOR_EACH_DEBUGGED (server, debuggee) {
		if (server->is_held)
			assign(server, run);
	}
	if (report_stop(debuggee, run, false, out))
		return false;
	SHARED_STORE(debuggee->link.area->halting, 0);
	if (++debuggee->runs % RUNS_PER_HEAD_START == 0 && release_others(debuggee) &&
	    debuggee_has_state(debuggee) && run->action_count && run->actions->how.steps)
		usleep(HEAD_START_MICROSECONDS);
	FOR_EACH_DEBUGGED (server, debuggee) {
		if (server->is_held && is_stepping(server))
			server_release_thread(server);
	}
	release_others(debuggee);
	return true;
}

/* Only a kill can have ended it by now. Returns NULL if there is no memory, and lets it go. */
static struct debugged_process *add_child(struct debuggee *debuggee, const struct debug_stop *stop)
{
	struct recording *recording = &debuggee->recording;
	struct debugged_process *child = malloc(sizeof(*child));
	HOLD_LOCK(&recording->lock);
	if (!child) {
		recording_release_strays(recording, debuggee->selected->lineage);
		return NULL;
	}
	bool has_ended = !recording_has_lineage(recording, stop->child);
	*child = (struct debugged_process){debuggee->link.first.next, stop->child, stop->number,
					   has_ended, .wait_status = has_ended ? SIGKILL : 0};
	return debuggee->link.first.next = child;
}

static void adopt_child(struct debuggee *debuggee, struct debug_stop *stop)
{
	struct debugged_process *parent = debuggee->selected;
	struct debugged_process *child = stop->number > 0 ? add_child(debuggee, stop) : NULL;
	if (!child) {
		*stop = (struct debug_stop){.reason = DEBUG_STEPPED};
		return;
	}
	debuggee->selected = child;
	debuggee_wait(debuggee, &(struct debuggee_run){0}, &(struct debuggee_event){0});
	debuggee->selected = parent;
}

/* An exec has ended the threads that had a fork to report. */
static void release_strays(struct debuggee *debuggee)
{
	HOLD_LOCK(&debuggee->recording.lock);
	recording_release_strays(&debuggee->recording, debuggee->selected->lineage);
}

void debuggee_run(struct debuggee *debuggee, const struct debuggee_run *run,
		  struct debuggee_event *out)
{
	if (resume(debuggee, run, out))
		debuggee_wait(debuggee, run, out);
	if (out->stop.reason == DEBUG_FORKED || out->stop.reason == DEBUG_VFORKED)
		adopt_child(debuggee, &out->stop);
	else if (out->stop.reason == DEBUG_STARTED)
		release_strays(debuggee);
}

uint32_t debuggee_oldest_thread(struct debuggee *debuggee)
{
	struct debuggee_event event;
	HOLD_LOCK(&debuggee->recording.lock);
	report_plainly(debuggee, &(struct debuggee_run){0}, DEBUGGEE_INTERRUPTED, &event);
	return event.tid;
}

struct trail_error *debuggee_threads(struct debuggee *debuggee, const struct debuggee_thread **out,
				     size_t *count)
{
	HOLD_LOCK(&debuggee->recording.lock);
	size_t total = 0;
	FOR_EACH_DEBUGGED (server, debuggee)
		total += server->is_held;
	if (!ARRAY_RESERVE(debuggee->threads, debuggee->thread_capacity, total + 1))
		return error_no_memory();
	*out = debuggee->threads;
	*count = total;
	FOR_EACH_DEBUGGED (server, debuggee) {
		if (!server->is_held)
			continue;
		const struct debug_mailbox *mailbox = mailbox_of(server);
		struct debuggee_thread *thread = &debuggee->threads[--total];
		*thread = (struct debuggee_thread){
			.tid = mailbox->tid,
			.position = {server->stream.id, server->stream.first},
			.is_paused = server->is_paused,
			.stop = mailbox->stop};
		memcpy(thread->name, mailbox->name, TASK_NAME_BYTES);
	}
	return NULL;
}
