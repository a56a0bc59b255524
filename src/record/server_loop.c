/* What a server does while its thread lives. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>

#include "base/cleanup.h"
#include "engine/bell.h"
#include "record/server.h"
#include "trail/lock.h"

#define POLL_MICROSECONDS 100000
#define HURRIED_POLL_MICROSECONDS 200
/* How much history a killed recorder can take with it. */
#define FLUSH_NANOSECONDS 1000000000
#define CHANNELS_KEPT_IN_MEMORY 48

static bool must_stop(const struct server *server)
{
	return server->recording->stopping || store_has_failed(server->recording->store);
}

static bool process_is_gone(pid_t pid)
{
	AUTO_CLOSE int descriptor = (int)syscall(SYS_pidfd_open, pid, 0);
	if (descriptor < 0)
		return kill(pid, 0) < 0 && errno == ESRCH;
	return poll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1, 0) > 0;
}

/* Nobody else has the channel attached. Across exec that is so for a moment. */
static bool is_forsaken(struct server *server, enum channel_state state)
{
	struct recording *recording = server->recording;
	HOLD_LOCK(&recording->lock);
	if (server->stream.id == 1 && !server->follows_exec)
		return recording->launched_has_ended;
	if (server->follows_exec && state == CHANNEL_CLAIMED)
		return process_is_gone(segment_last_user(&server->segment));
	if (server->follows_exec)
		return !segment_is_shared(&server->requester->segment) ||
		       log_reader_has_news(&server->requester->reader);
	return state != CHANNEL_CREATED || !server->requester;
}

bool server_await_start(struct server *server)
{
	struct channel *channel = server->segment.channel;
	enum channel_state judged = CHANNEL_CREATED;
	for (bool forsaken = false;;) {
		uint32_t seen = bell_read(&channel->recorder_bell);
		enum channel_state state = SHARED_LOAD(channel->state);
		if (state == CHANNEL_STARTED || state == CHANNEL_FINISHED)
			return true;
		/* It may have been claimed while it was being judged. */
		if (state == CHANNEL_CANCELLED || (forsaken && state == judged))
			return false;
		judged = state;
		forsaken = !segment_is_shared(&server->segment) && is_forsaken(server, state);
		if (!forsaken)
			bell_wait(&channel->recorder_bell, seen,
				  server->end_is_near ? POLL_MICROSECONDS / 100
						      : POLL_MICROSECONDS);
	}
}

static int64_t add_module(struct server *server, const struct request *request)
{
	struct trail_module module = {
		.path = request->path,
		.file_size = request->file_size,
		.modified = request->modified,
		.build_id_size = request->build_id_size,
	};
	memcpy(module.build_id, request->build_id, sizeof(module.build_id));
	module.id = store_add_module(server->recording->store, &module);
	struct module_filter *filter = server->recording->module_filter;
	if (filter)
		store_fail(server->recording->store,
			   module_filter_meet(filter, module.id, module.path));
	triggers_find_in_module(&server->recording->triggers, &module, server->segment.channel);
	return module.id |
	       (filter && !module_filter_keeps(filter, module.id) ? MODULE_LEFT_OUT : 0);
}

static int64_t ask_for_file(struct server *server, struct request *request)
{
	struct request *shared = &server->segment.channel->request;
	log_reader_drain(&server->reader, LOG_END_FINAL);
	uint32_t id = kept_files_ask(&server->recording->files, request);
	shared->first_piece = request->first_piece;
	shared->end_piece = request->end_piece;
	return id;
}

static int64_t add_channel(struct server *server, const struct request *request)
{
	log_reader_drain(&server->reader, LOG_END_FINAL);
	if (request->kind == REQUEST_EXEC)
		stream_flush(&server->stream);
	struct segment segment;
	struct trail_error *err =
		server_start(server->recording, server, request->kind, request->owner, &segment);
	/* The runtime logs a gap for whatever it can't record. */
	trail_error_destroy(err);
	return err ? -ENOSPC : segment.number;
}

static bool await_exec(struct server *server)
{
	server_set_may_hold_history(server, false);
	HOLD_LOCK(&server->recording->lock);
	while (server->exec_result == EXEC_RESULT_PENDING)
		pthread_cond_wait(&server->recording->changed, &server->recording->lock);
	server->may_hold_history = server->exec_result != EXEC_RESULT_STARTED;
	return server->exec_result == EXEC_RESULT_STARTED;
}

/* Returns false if an exec has taken the stream. */
static bool answer_request(struct server *server)
{
	struct channel *channel = server->segment.channel;
	uint32_t ticket = SHARED_LOAD(channel->requests);
	if (ticket == server->answers)
		return true;
	struct request request = channel->request;
	request.path[sizeof(request.path) - 1] = '\0';

	int64_t answer = -EINVAL;
	if (request.kind == REQUEST_MODULE)
		answer = add_module(server, &request);
	else if (request.kind == REQUEST_FILE)
		answer = ask_for_file(server, &request);
	else if (request.kind == REQUEST_DRAIN)
		log_reader_drain(&server->reader, LOG_END_FINAL);
	else if (request.kind >= REQUEST_THREAD && request.kind <= REQUEST_EXEC)
		answer = add_channel(server, &request);
	channel->answer = answer;
	SHARED_STORE(channel->answers, server->answers = ticket);
	bell_ring(&channel->runtime_bell);
	return request.kind != REQUEST_EXEC || answer < 0 || !await_exec(server);
}

static void flush_if_stale(struct server *server)
{
	struct stream *stream = &server->stream;
	uint64_t now = monotonic_now() - server->recording->epoch;
	if (now < stream->start_time + FLUSH_NANOSECONDS)
		return;
	log_reader_drain(&server->reader, LOG_END_GROWING);
	stream_flush(stream);
	store_note_drained(stream->store, stream->id);
}

/* Returns whether a snapshot still waits for the thread to log a little more. */
static bool drain(struct server *server, bool idle)
{
	struct recording *recording = server->recording;
	uint32_t urgent = SHARED_LOAD(server->segment.channel->urgent);
	bool is_news = urgent != server->urgent_seen;
	bool watches = is_news || server->awaits_snapshot ||
		       (idle && recording->triggers.of_kind[WHEN_SLOW_CALL]);
	server->urgent_seen = urgent;
	server->reader.returns_memory = recording->server_count > CHANNELS_KEPT_IN_MEMORY;
	log_reader_drain(&server->reader, watches ? LOG_END_GROWING : LOG_END_UNREAD);
	server_flush_if_wanted(server);
	server->awaits_snapshot = is_news || server->reader.snapshot_follows_run;
	return server->awaits_snapshot;
}

static enum log_end serve_until_end(struct server *server)
{
	struct channel *channel = server->segment.channel;
	long pause = HURRIED_POLL_MICROSECONDS;
	for (bool idle = false; !must_stop(server);) {
		uint32_t seen = bell_read(&channel->recorder_bell);
		if (SHARED_LOAD(channel->state) == CHANNEL_FINISHED)
			return LOG_END_FINAL;
		if ((idle || server->end_is_near) && !segment_is_shared(&server->segment))
			return SHARED_LOAD(channel->state) == CHANNEL_FINISHED ? LOG_END_FINAL
									       : LOG_END_KILLED;
		if (!answer_request(server))
			return LOG_END_UNREAD;
		bool hurries = drain(server, idle) || server->end_is_near;
		space_drain_if_filling(server->space);
		flush_if_stale(server);
		stream_pause(&server->stream);

		if (!hurries)
			pause = HURRIED_POLL_MICROSECONDS;
		else if (pause < POLL_MICROSECONDS)
			pause += pause / 2;
		idle = !bell_wait(&channel->recorder_bell, seen,
				  hurries ? pause : POLL_MICROSECONDS);
	}
	return LOG_END_GROWING;
}

void server_serve(struct server *server)
{
	server_set_may_hold_history(server, true);
	enum log_end end = serve_until_end(server);
	if (end == LOG_END_UNREAD) {
		server_mark_drained(server);
		return;
	}

	log_reader_drain(&server->reader, end);
	if (end == LOG_END_GROWING) {
		stream_add_gap(&server->stream, TRAIL_GAP_FILTERED, "the recording was stopped");
		server->reader.ends_in_gap = true;
	}
	file_part_flush(&server->reader.file_part, server->stream.store);
	if (server->reader.snapshot_follows_run)
		server_listener.snapshot(&server->reader);
	stream_flush(&server->stream);
	server_set_may_hold_history(server, false);
	server_conclude(server);
	stream_close(&server->stream);
}
