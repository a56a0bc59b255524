/* How a thread ended, when it could not say so itself. */
#include <signal.h>
#include <sys/wait.h>

#include "record/server.h"
#include "trail/lock.h"

void server_mark_drained(struct server *server)
{
	const struct log_reader *reader = &server->reader;
	struct process *process = server->process;
	HOLD_LOCK(&server->recording->lock);
	if (reader->has_exited && reader->exit.process && !process->has_exited) {
		process->has_exited = true;
		process->exit = reader->exit;
		process->last_stream = server->stream.id;
	}
	process->went_native |= reader->ends_in_gap;
	/* A thread that it died before starting is undrained too, and find_exit() waits for it. */
	server_disown_offspring(server);
	if (--process->undrained == 0)
		pthread_cond_broadcast(&server->recording->changed);
	else if (process->has_exited || process->was_replaced)
		servers_hurry(server->recording, process);
}

static struct record_exit exit_of(int wait_status)
{
	if (WIFSIGNALED(wait_status))
		return (struct record_exit){.process = true, .signal = WTERMSIG(wait_status)};
	return (struct record_exit){.process = true, .code = WEXITSTATUS(wait_status)};
}

/* Returns false if nobody saw it end. */
static bool find_exit(struct server *server, struct record_exit *exit)
{
	struct recording *recording = server->recording;
	struct process *process = server->process;
	HOLD_LOCK(&recording->lock);
	if (process->undrained && !server->end_is_near)
		servers_hurry(recording, process);
	while (process->undrained)
		pthread_cond_wait(&recording->changed, &recording->lock);

	if (process->has_exited || process->was_replaced) {
		*exit = process->has_exited ? process->exit : (struct record_exit){0};
		return true;
	}
	if (!process->is_launched) {
		/* The runtime logs every death that it can catch. */
		*exit = (struct record_exit){.process = true, .signal = SIGKILL};
		return !process->went_native;
	}
	while (!recording->launched_has_ended && !recording->stopping &&
	       !(recording->detaching && process->went_native))
		pthread_cond_wait(&recording->changed, &recording->lock);
	*exit = exit_of(recording->wait_status);
	return recording->launched_has_ended;
}

static void note_exit(struct server *server, struct record_exit exit)
{
	struct process *process = server->process;
	HOLD_LOCK(&server->recording->lock);
	if (process->has_exited || !exit.process)
		return;
	process->has_exited = true;
	process->exit = exit;
	process->last_stream = server->stream.id;
}

void server_conclude(struct server *server)
{
	server_mark_drained(server);
	if (server->reader.has_exited || store_has_failed(server->recording->store))
		return;

	struct stream *stream = &server->stream;
	struct record_exit exit;
	stream_flush(stream);
	if (!find_exit(server, &exit))
		return;
	note_exit(server, exit);
	stream_advance_time(stream, monotonic_now() - server->recording->epoch);
	stream_add_event(stream,
			 &(struct trail_event){.kind = TRAIL_EVENT_EXIT,
					       .exit = {exit.process, exit.code, exit.signal}});
}
