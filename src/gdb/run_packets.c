/* Resuming, reporting stops, and leaving. */
#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "gdb/service.h"
#include "gdb/signals.h"
#include "gdb/stop_points.h"
#include "gdb/tracing.h"

#define RESUMES (PACKET_TAKES_OUTPUT | PACKET_NUMERIC_ERRORS)

/* These save GDB from asking for all the registers at each step. */
static void put_key_registers(struct target *target, struct thread_id thread,
			      struct rsp_buffer *out)
{
	const struct register_layout *layout = target->layout;
	const size_t keys[] = {layout->fp, layout->sp, layout->pc};
	struct register_values values = {0};
	struct trail_error *err = target->ops->read_registers(target, thread, &values);
	for (size_t i = 0; !err && i < sizeof(keys) / sizeof(*keys); i++) {
		if (keys[i] == layout->count || !values.is_known[keys[i]])
			continue;
		const struct register_slot *slot = &layout->slots[keys[i]];
		rsp_printf(out, "%02zx:", keys[i]);
		rsp_put_hex(out, values.bytes + slot->offset, slot->size);
		rsp_put(out, ";");
	}
	trail_error_destroy(err);
}

static void put_breakpoint_reason(const struct gdb_server *server, const struct stop *stop,
				  struct rsp_buffer *out)
{
	bool is_hardware = stop->point_kind == POINT_HARDWARE_BREAK;
	if (is_hardware ? server->client.has_hwbreak : server->client.has_swbreak)
		rsp_put(out, is_hardware ? "hwbreak:;" : "swbreak:;");
}

static void put_reason(const struct gdb_server *server, const struct stop *stop,
		       struct rsp_buffer *out)
{
	switch (stop->kind) {
	case STOP_BREAKPOINT:
		put_breakpoint_reason(server, stop, out);
		break;
	case STOP_WATCHPOINT:
		rsp_printf(out, "%swatch:%" PRIx64 ";",
			   stop->point_kind == POINT_READ     ? "r"
			   : stop->point_kind == POINT_ACCESS ? "a"
							      : "",
			   stop->address);
		break;
	case STOP_HISTORY_BEGIN:
	case STOP_HISTORY_END:
		rsp_printf(out, "replaylog:%s;", stop->kind == STOP_HISTORY_END ? "end" : "begin");
		break;
	case STOP_LIBRARIES:
		rsp_put(out, "library:;");
		break;
	case STOP_SYSCALL:
	case STOP_SYSCALL_RETURN:
		rsp_printf(out, "syscall_%s:%x;", stop->kind == STOP_SYSCALL ? "entry" : "return",
			   (unsigned)stop->number);
		break;
	case STOP_FORK:
	case STOP_VFORK:
		rsp_put(out, stop->kind == STOP_FORK ? "fork:" : "vfork:");
		server_put_thread(server, out, stop->child);
		rsp_put(out, ";");
		break;
	case STOP_VFORK_DONE:
		rsp_put(out, "vforkdone:;");
		break;
	case STOP_EXEC:
		if (!server->client.has_exec_events)
			break;
		rsp_put(out, "exec:");
		rsp_put_hex(out, stop->path, strlen(stop->path));
		rsp_put(out, ";");
		break;
	default:
		break;
	}
}

static bool has_threads(struct target *target)
{
	struct target_thread thread;
	struct trail_error *err = target_find_thread(target, (struct thread_id){0}, &thread);
	trail_error_destroy(err);
	return !err;
}

void server_put_stop(struct gdb_server *server, const struct stop *stop, struct rsp_buffer *out)
{
	if (stop->kind == STOP_NO_RESUMED) {
		rsp_put(out, "N");
		return;
	}
	if (stop->kind == STOP_THREAD_EXITED) {
		rsp_put(out, "w00;");
		server_put_thread(server, out, stop->thread);
		return;
	}
	if (stop->kind == STOP_EXITED || stop->kind == STOP_KILLED) {
		if (stop->kind == STOP_EXITED)
			rsp_printf(out, "W%02x", (unsigned)stop->number & 0xff);
		else
			rsp_printf(out, "X%02x", (unsigned)signal_to_gdb(stop->number));
		if (server->client.has_multiprocess)
			rsp_printf(out, ";process:%x", stop->thread.pid);
		server->is_over |= !has_threads(server->target);
		return;
	}
	int number = stop->kind == STOP_SIGNAL	      ? stop->number
		     : stop->kind == STOP_INTERRUPTED ? SIGINT
						      : SIGTRAP;
	rsp_printf(out, "T%02x", (unsigned)signal_to_gdb(number));
	put_reason(server, stop, out);
	/* GDB takes its points to have gone with the old program, and never removes them. */
	if (stop->kind == STOP_EXEC && server->client.has_exec_events)
		stop_points_clear(&server->points, server->target->abilities & TARGET_REPORTS_FORKS
							   ? stop->thread.pid
							   : 0);
	if (stop->kind != STOP_EXEC)
		put_key_registers(server->target, stop->thread, out);
	rsp_put(out, "thread:");
	server_put_thread(server, out, stop->thread);
	rsp_put(out, ";");
	/* GDB takes a stop to have selected its thread. */
	server->thread = stop->thread;
}

/* A GDB that has just connected knows of no breakpoint or movement that could explain a stop. */
static struct trail_error *handle_why(struct gdb_server *server, void *state,
				      struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)state;
	(void)in;
	struct stop stop = server->target->stop;
	if (stop.kind != STOP_SIGNAL && stop.kind != STOP_EXITED && stop.kind != STOP_KILLED)
		stop.kind = STOP_STEPPED;
	server_put_stop(server, &stop, reply);
	return NULL;
}

static void report_owed_stop(struct gdb_server *server, struct rsp_buffer *reply)
{
	struct stop stop = server->target->stop;
	if (--server->owed_reports)
		stop.kind = STOP_LIBRARIES;
	server_put_stop(server, &stop, reply);
}

/* GDB can't recover from an error here, so a failure is printed, and comes as a stop with no
 * signal. */
static void resume(struct gdb_server *server, struct resumption how, struct rsp_buffer *reply)
{
	struct target *target = server->target;
	if (server->owed_reports) {
		report_owed_stop(server, reply);
		return;
	}
	if (!how.thread.tid && (!how.thread.pid || how.thread.pid == server->thread.pid))
		how.thread = server->thread;
	struct target_thread thread;
	struct trail_error *err = target_find_thread(target, how.thread, &thread);
	if (err && !how.steps && !how.is_alone) {
		trail_error_destroy(err);
		err = target_find_thread(target, (struct thread_id){0}, &thread);
	}
	bool is_refused = !err && server->owes_interrupt && !how.signal && !how.actions;
	if (!err && !is_refused) {
		how.thread = thread.id;
		err = server_resume(server, how);
	}
	struct stop stop =
		is_refused ? (struct stop){STOP_INTERRUPTED, .thread = thread.id} : target->stop;
	/* GDB sends Ctrl-C once, and may go on from a stop that the user never sees. */
	server->owes_interrupt = (server->owes_interrupt || server->client.has_interrupted) &&
				 stop.kind != STOP_INTERRUPTED;
	if (err) {
		client_print(&server->client, "backtrail: %s", trail_error_message(err));
		trail_error_destroy(err);
		if (stop.kind != STOP_EXITED && stop.kind != STOP_KILLED)
			stop = (struct stop){STOP_SIGNAL, .thread = stop.thread};
	}
	server_put_stop(server, &stop, reply);
}

static struct resumption plain_resumption(const struct gdb_server *server, bool steps)
{
	return (struct resumption){.thread = server->runner,
				   .steps = steps,
				   .is_alone = server->runner.tid != 0,
				   .is_for_all_processes = !server->runner.pid};
}

static int get_signal(struct rsp_scanner *in)
{
	return signal_from_gdb((int)rsp_get_bounded(in, UINT8_MAX));
}

/* c, s, C and S. GDB has never sent the address that they may carry. */
static struct trail_error *handle_forwards(struct gdb_server *server, void *state,
					   struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)state;
	char letter = in->next[-1];
	struct resumption how = plain_resumption(server, letter == 's' || letter == 'S');
	how.signal = letter == 'C' || letter == 'S' ? get_signal(in) : 0;
	if (!rsp_at_end(in))
		return server_malformed();
	resume(server, how, reply);
	return NULL;
}

static struct trail_error *handle_backwards(struct gdb_server *server, void *state,
					    struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)state;
	struct resumption how = plain_resumption(server, rsp_is(*in, "s"));
	how.backwards = true;
	if (!how.steps && !rsp_is(*in, "c"))
		return server_malformed();
	if (server->target->abilities & TARGET_REVERSES)
		resume(server, how, reply);
	return NULL;
}

struct resumption server_get_action(struct rsp_scanner *in)
{
	struct resumption action = {0};
	if (rsp_accept(in, "r")) {
		action.steps = true;
		action.range_start = rsp_get_number(in);
		rsp_expect(in, ",");
		action.range_end = rsp_get_number(in);
	} else if ((action.steps = rsp_accept(in, "S")) || rsp_accept(in, "C")) {
		action.signal = get_signal(in);
	} else if (!(action.steps = rsp_accept(in, "s"))) {
		rsp_expect(in, "c");
	}
	if (rsp_accept(in, ":"))
		action.thread = server_get_thread(in);
	action.is_alone = action.thread.tid != 0;
	action.is_for_all_processes = !action.is_alone && !action.thread.pid;
	return action;
}

/* The first action is that of the thread which GDB resumes. Others matter only if they have a
 * signal to pass on. */
static struct trail_error *handle_actions(struct gdb_server *server, void *state,
					  struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)state;
	struct resumption how = server_get_action(in);
	AUTO_FREE struct thread_action *actions = NULL;
	size_t capacity = 0;
	for (struct resumption next = how;; next = server_get_action(in)) {
		if (!ARRAY_RESERVE(actions, capacity, how.action_count + 1))
			return error_no_memory();
		if (next.thread.tid)
			actions[how.action_count++] = thread_action_of(&next);
		how.is_for_all_processes |= next.is_for_all_processes;
		if (!rsp_accept(in, ";"))
			break;
		how.is_alone = false;
	}
	if (!rsp_at_end(in))
		return server_malformed();
	how.actions = how.action_count > 1 ? actions : NULL;
	resume(server, how, reply);
	return NULL;
}

static struct trail_error *handle_which_actions(struct gdb_server *server, void *state,
						struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)state;
	(void)in;
	rsp_put(reply, "vCont;c;C;s;S");
	rsp_put(reply, server->target->abilities & TARGET_STEPS_RANGES ? ";r" : "");
	rsp_put(reply, server->target->abilities & TARGET_RUNS_NON_STOP ? ";t" : "");
	return NULL;
}

static bool is_only_process(struct target *target, uint32_t pid)
{
	const struct target_thread *threads = NULL;
	size_t count = 0;
	trail_error_destroy(target->ops->threads(target, &threads, &count));
	for (size_t i = 0; pid && i < count; i++) {
		if (threads[i].id.pid != pid)
			return false;
	}
	return true;
}

static struct trail_error *leave(struct gdb_server *server, struct rsp_scanner *in, bool kills,
				 struct rsp_buffer *reply)
{
	struct target *target = server->target;
	uint32_t pid = in->left ? (uint32_t)rsp_get_bounded(in, UINT32_MAX) : 0;
	if (!rsp_at_end(in))
		return server_malformed();
	rsp_put(reply, "OK");
	target->runs_unattended = !kills && target->abilities & TARGET_AWAITS_NEXT_GDB &&
				  tracing_outlasts_gdb(server) && is_only_process(target, pid);
	if (!target->ops->leave || target->runs_unattended)
		return NULL;
	struct trail_error *err =
		target->ops->leave(target, server->client.has_multiprocess ? pid : 0, kills);
	server->is_over |= !err && (!pid || !has_threads(target));
	return err;
}

static struct trail_error *handle_detach(struct gdb_server *server, void *state,
					 struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)state;
	rsp_accept(in, ";");
	return leave(server, in, false, reply);
}

static struct trail_error *handle_kill(struct gdb_server *server, void *state,
				       struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)state;
	return leave(server, in, true, reply);
}

static struct trail_error *handle_silent_kill(struct gdb_server *server, void *state,
					      struct rsp_scanner *in, struct rsp_buffer *reply)
{
	server->sends_no_reply = !in->left;
	return in->left ? server_malformed() : handle_kill(server, state, in, reply);
}

static struct trail_error *handle_extend(struct gdb_server *server, void *state,
					 struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)server;
	(void)state;
	(void)in;
	rsp_put(reply, "OK");
	return NULL;
}

/* Under `target extended-remote`, `run` goes back to the process's first instruction. */
static struct trail_error *handle_run(struct gdb_server *server, void *state,
				      struct rsp_scanner *in, struct rsp_buffer *reply)
{
	struct target *target = server->target;
	if (!target->trail || target->abilities & TARGET_IS_LIVE)
		return error_new(TRAIL_ERROR_UNSUPPORTED,
				 "only a trail can be run again; start the server again");
	struct trail_position first;
	struct trail_error *err = target_start_position(
		target->trail, (struct target_start){target->stop.thread.pid, .at_beginning = true},
		&first);
	err = err ? err : server_go_to(server, first, false);
	return err ? err : handle_why(server, state, in, reply);
}

static struct trail_error *handle_attached(struct gdb_server *server, void *state,
					   struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)state;
	(void)in;
	rsp_put(reply, server->target->abilities & TARGET_WAS_ATTACHED ? "1" : "0");
	return NULL;
}

static void put_features(struct gdb_server *server, void *state, struct rsp_buffer *reply)
{
	(void)state;
	unsigned abilities = server->target->abilities;
	rsp_put(reply, ";vContSupported+;no-resumed+");
	rsp_put(reply, abilities & TARGET_REVERSES ? ";ReverseStep+;ReverseContinue+" : "");
	rsp_put(reply, abilities & TARGET_REPORTS_FORKS ? ";fork-events+;vfork-events+" : "");
	rsp_put(reply, abilities & TARGET_REPORTS_EXECS ? ";exec-events+" : "");
}

const struct gdb_service gdb_service_run = {
	.features = put_features,
	.packets =
		(const struct gdb_packet[]){
			{"?", handle_why, 0},
			{"c", handle_forwards, RESUMES},
			{"C", handle_forwards, RESUMES},
			{"s", handle_forwards, RESUMES},
			{"S", handle_forwards, RESUMES},
			{"b", handle_backwards, RESUMES},
			{"vCont", handle_actions, RESUMES},
			{"vCont?", handle_which_actions, 0},
			{"D", handle_detach, PACKET_PRINTS_ERRORS},
			{"k", handle_silent_kill, PACKET_PRINTS_ERRORS},
			{"vKill", handle_kill, PACKET_PRINTS_ERRORS},
			{"!", handle_extend, 0},
			{"vRun", handle_run, PACKET_PRINTS_ERRORS},
			{"qAttached", handle_attached, 0},
			{0},
		},
};
