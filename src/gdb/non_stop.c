/* Non-stop mode, for a target that can leave some threads stopped while others run.
 *
 * The target is still halted as a whole while a packet is answered. The threads that GDB believes
 * to be running do so whenever it has been quiet for a moment. */
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "gdb/service.h"

/* GDB's packets come in bursts, and each halt interrupts the calls that threads are blocked in. */
#define QUIET_MILLISECONDS 1

/* A thread that has no entry is new, and runs. */
struct non_stop {
	struct thread_action *threads;
	size_t thread_count;
	struct stop *stops; /* not yet acknowledged, oldest first */
	size_t stop_count;
	size_t stop_capacity;
	bool has_sent_first;
	bool is_answering_why;
	bool reports_exits;
};

static void release(struct gdb_server *server, void *state)
{
	struct non_stop *mode = state;
	(void)server;
	free(mode->threads);
	free(mode->stops);
}

static struct thread_action *find_thread(const struct non_stop *mode, struct thread_id id)
{
	for (size_t i = 0; i < mode->thread_count; i++) {
		if (thread_id_equal(mode->threads[i].thread, id))
			return &mode->threads[i];
	}
	return NULL;
}

/* Drops the threads that have ended, and adds the new ones. */
static struct trail_error *update_threads(struct gdb_server *server, struct non_stop *mode)
{
	const struct target_thread *threads = NULL;
	size_t count = 0;
	struct trail_error *err = server->target->ops->threads(server->target, &threads, &count);
	struct thread_action *fresh = err ? NULL : calloc(count + 1, sizeof(*fresh));
	if (!fresh)
		return err ? err : error_no_memory();
	for (size_t i = 0; i < count; i++) {
		const struct thread_action *known = find_thread(mode, threads[i].id);
		fresh[i] = known ? *known : (struct thread_action){.thread = threads[i].id};
	}
	free(mode->threads);
	mode->threads = fresh;
	mode->thread_count = count;
	return NULL;
}

static struct trail_error *add_stop(struct non_stop *mode, struct stop stop)
{
	if (!ARRAY_RESERVE(mode->stops, mode->stop_capacity, mode->stop_count + 1))
		return error_no_memory();
	mode->stops[mode->stop_count++] = stop;
	struct thread_action *thread =
		stop.kind == STOP_NO_RESUMED ? NULL : find_thread(mode, stop.thread);
	if (thread)
		*thread = (struct thread_action){stop.thread, .stays = true,
						 .signal = thread->signal};
	return NULL;
}

static bool is_unacknowledged(const struct non_stop *mode, struct thread_id id)
{
	for (size_t i = 0; i < mode->stop_count; i++) {
		if (thread_id_equal(mode->stops[i].thread, id))
			return true;
	}
	return false;
}

/* Here a stop selects no thread. */
static void put_first_stop(struct gdb_server *server, struct non_stop *mode, struct rsp_buffer *out)
{
	struct thread_id selected = server->thread;
	mode->has_sent_first = mode->stop_count > 0;
	if (mode->stop_count)
		server_put_stop(server, mode->stops, out);
	else
		rsp_put(out, "OK");
	server->thread = selected;
}

static void notify(struct gdb_server *server, struct non_stop *mode)
{
	AUTO_RSP_BUFFER struct rsp_buffer text = {0};
	if (mode->has_sent_first || !mode->stop_count)
		return;
	rsp_put(&text, "Stop:");
	put_first_stop(server, mode, &text);
	if (!text.failed)
		rsp_notify(&server->client.connection, text.data, text.size);
}

/* As in all-stop mode, a failure is printed, and comes as a stop with no signal. */
static struct trail_error *resume(struct gdb_server *server, struct non_stop *mode,
				  const struct resumption *how)
{
	struct target *target = server->target;
	server->client.has_interrupted = false;
	server->client.yields = true;
	struct trail_error *err = server_resume(server, *how);
	server->client.yields = false;
	for (size_t i = 0; i < mode->thread_count; i++)
		mode->threads[i].signal = mode->threads[i].stays ? mode->threads[i].signal : 0;
	if (err) {
		client_print(&server->client, "%s", trail_error_message(err));
		trail_error_destroy(err);
		return add_stop(mode, (struct stop){STOP_SIGNAL, .thread = how->thread});
	}
	err = update_threads(server, mode);
	return err || target->stop.kind == STOP_INTERRUPTED ? err : add_stop(mode, target->stop);
}

/* One that steps if any does; NULL if all stay. */
static const struct thread_action *first_runner(const struct non_stop *mode)
{
	const struct thread_action *runner = NULL;
	for (size_t i = mode->thread_count; i-- > 0;) {
		const struct thread_action *thread = &mode->threads[i];
		if (!thread->stays && (!runner || thread->steps || !runner->steps))
			runner = thread;
	}
	return runner;
}

static void run_until_packet(struct gdb_server *server, void *state)
{
	struct non_stop *mode = state;
	struct trail_error *err = NULL;
	if (!server->is_non_stop)
		return;
	notify(server, mode);
	for (const struct thread_action *runner;
	     !err && (runner = first_runner(mode)) &&
	     !rsp_has_packet(&server->client.connection, QUIET_MILLISECONDS);) {
		struct resumption how = {.thread = runner->thread,
					 .steps = runner->steps,
					 .range_start = runner->range_start,
					 .range_end = runner->range_end,
					 .is_alone = true,
					 .signal = runner->signal,
					 .points = &server->points,
					 .actions = mode->threads,
					 .action_count = mode->thread_count};
		err = resume(server, mode, &how);
		notify(server, mode);
	}
	if (err)
		client_print(&server->client, "%s", trail_error_message(err));
	trail_error_destroy(err);
}

static bool applies_to(struct thread_id pattern, struct thread_id id)
{
	return (!pattern.pid || pattern.pid == id.pid) && (!pattern.tid || pattern.tid == id.tid);
}

static struct thread_action get_action(struct rsp_scanner *in)
{
	if (rsp_accept(in, "t"))
		return (struct thread_action){rsp_accept(in, ":") ? server_get_thread(in)
								  : (struct thread_id){0},
					      .stays = true};
	struct resumption how = server_get_action(in);
	return thread_action_of(&how);
}

/* To GDB, a thread runs until it has acknowledged its stop. */
static struct trail_error *apply(struct non_stop *mode, struct thread_action *thread,
				 struct thread_action action)
{
	if (action.stays == thread->stays || is_unacknowledged(mode, thread->thread))
		return NULL;
	if (action.stays)
		return add_stop(mode, (struct stop){STOP_SIGNAL, .thread = thread->thread});
	action.thread = thread->thread;
	action.signal = action.signal ? action.signal : thread->signal;
	*thread = action;
	return NULL;
}

/* The first action that names a thread is that thread's. */
static struct trail_error *handle_actions(struct gdb_server *server, void *state,
					  struct rsp_scanner *in, struct rsp_buffer *reply)
{
	struct non_stop *mode = state;
	struct rsp_scanner check = *in;
	do
		get_action(&check);
	while (rsp_accept(&check, ";"));
	struct trail_error *err =
		rsp_at_end(&check) ? update_threads(server, mode) : server_malformed();
	AUTO_FREE bool *is_settled = calloc(mode->thread_count + 1, sizeof(*is_settled));
	if (!is_settled)
		return err ? err : error_no_memory();
	for (bool has_more = true; !err && has_more; has_more = rsp_accept(in, ";")) {
		struct thread_action action = get_action(in);
		bool is_alive = !action.thread.tid;
		for (size_t i = 0; !err && i < mode->thread_count; i++) {
			if (!applies_to(action.thread, mode->threads[i].thread))
				continue;
			err = is_settled[i] ? NULL : apply(mode, &mode->threads[i], action);
			is_alive = is_settled[i] = true;
		}
		/* GDB would wait for ever for a thread to stop that has just ended. */
		if (!err && !is_alive && action.stays && mode->reports_exits &&
		    !is_unacknowledged(mode, action.thread))
			err = add_stop(mode,
				       (struct stop){STOP_THREAD_EXITED, .thread = action.thread});
	}
	rsp_put(reply, "OK");
	return err;
}

/* GDB expects no reply to these, only the stop. */
static struct trail_error *handle_backwards(struct gdb_server *server, void *state,
					    struct rsp_scanner *in, struct rsp_buffer *reply)
{
	struct non_stop *mode = state;
	struct target_thread thread;
	(void)reply;
	if (!rsp_is(*in, "s") && !rsp_is(*in, "c"))
		return server_malformed();
	struct trail_error *err = target_find_thread(
		server->target, server->runner.tid ? server->runner : server->thread, &thread);
	if (err)
		return err;
	server->sends_no_reply = true;
	if (first_runner(mode)) {
		client_print(&server->client,
			     "stop every thread before going back: `interrupt -a`");
		return add_stop(mode, (struct stop){STOP_SIGNAL, .thread = thread.id});
	}
	struct resumption how = {true, thread.id, rsp_is(*in, "s"), .is_alone = true,
				 .points = &server->points};
	err = resume(server, mode, &how);
	return err || is_unacknowledged(mode, thread.id)
		       ? err
		       : add_stop(mode, (struct stop){STOP_INTERRUPTED, .thread = thread.id});
}

static struct trail_error *handle_why(struct gdb_server *server, void *state,
				      struct rsp_scanner *in, struct rsp_buffer *reply)
{
	struct non_stop *mode = state;
	struct trail_error *err = update_threads(server, mode);
	(void)in;
	mode->stop_count = 0;
	for (size_t i = 0; !err && i < mode->thread_count; i++) {
		if (mode->threads[i].stays)
			err = add_stop(mode, (struct stop){STOP_SIGNAL,
							   .thread = mode->threads[i].thread});
	}
	put_first_stop(server, mode, reply);
	mode->is_answering_why = mode->has_sent_first;
	return err;
}

static struct trail_error *handle_acknowledgement(struct gdb_server *server, void *state,
						  struct rsp_scanner *in, struct rsp_buffer *reply)
{
	struct non_stop *mode = state;
	(void)in;
	if (mode->has_sent_first)
		memmove(mode->stops, mode->stops + 1, --mode->stop_count * sizeof(*mode->stops));
	/* GDB 13 dies if it connects to several stopped threads, so the rest are notified later. */
	if (mode->is_answering_why)
		rsp_put(reply, "OK");
	else
		put_first_stop(server, mode, reply);
	mode->has_sent_first &= !mode->is_answering_why;
	mode->is_answering_why = false;
	return NULL;
}

static struct trail_error *handle_interrupt(struct gdb_server *server, void *state,
					    struct rsp_scanner *in, struct rsp_buffer *reply)
{
	const struct thread_action *runner = first_runner(state);
	(void)server;
	(void)in;
	rsp_put(reply, "OK");
	return runner ? add_stop(state, (struct stop){STOP_INTERRUPTED, .thread = runner->thread})
		      : NULL;
}

static struct trail_error *handle_mode(struct gdb_server *server, void *state,
				       struct rsp_scanner *in, struct rsp_buffer *reply)
{
	struct non_stop *mode = state;
	bool is_wanted = rsp_get_bounded(in, 1);
	if (!rsp_at_end(in))
		return server_malformed();
	if (is_wanted && !(server->target->abilities & TARGET_RUNS_NON_STOP))
		return error_new(TRAIL_ERROR_UNSUPPORTED, "only a live program has non-stop mode");
	struct trail_error *err = is_wanted ? update_threads(server, mode) : NULL;
	for (size_t i = 0; !err && i < mode->thread_count; i++) {
		struct target_thread thread = {0};
		err = target_find_thread(server->target, mode->threads[i].thread, &thread);
		mode->threads[i].stays = !thread.is_found_running;
	}
	server->is_non_stop = is_wanted && !err;
	rsp_put(reply, "OK");
	return err;
}

static struct trail_error *handle_thread_events(struct gdb_server *server, void *state,
						struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)server;
	((struct non_stop *)state)->reports_exits = rsp_get_bounded(in, 1);
	rsp_put(reply, "OK");
	return rsp_at_end(in) ? NULL : server_malformed();
}

static void put_features(struct gdb_server *server, void *state, struct rsp_buffer *reply)
{
	(void)state;
	if (server->target->abilities & TARGET_RUNS_NON_STOP)
		rsp_put(reply, ";QNonStop+;QThreadEvents+");
}

const struct gdb_service gdb_service_non_stop = {
	.state_size = sizeof(struct non_stop),
	.release = release,
	.idle = run_until_packet,
	.features = put_features,
	.packets =
		(const struct gdb_packet[]){
			{"QNonStop", handle_mode, PACKET_NUMERIC_ERRORS},
			{"QThreadEvents", handle_thread_events, PACKET_NUMERIC_ERRORS},
			{"?", handle_why, PACKET_NON_STOP},
			{"vCont", handle_actions, PACKET_NON_STOP | PACKET_NUMERIC_ERRORS},
			{"b", handle_backwards, PACKET_NON_STOP | PACKET_NUMERIC_ERRORS},
			{"vStopped", handle_acknowledgement, PACKET_NON_STOP},
			{"vCtrlC", handle_interrupt, PACKET_NON_STOP},
			{0},
		},
};
