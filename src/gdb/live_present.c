/* The running program, as the live target shows it. */
#include <string.h>
#include <sys/wait.h>

#include "agent/experiment.h"
#include "base/array.h"
#include "base/cleanup.h"
#include "engine/xsave_registers.h"
#include "gdb/live_parts.h"
#include "gdb/stop_points.h"

_Static_assert(TARGET_SYSCALLS_MAX == DEBUG_CALLS_MAX, "the lists are copied");

struct running {
	const struct live_target *live;
	const struct resumption *how;
	struct gdb_client *client;
};

struct trail_error *present_threads(struct live_target *live, const struct target_thread **out,
				    size_t *count)
{
	const struct debuggee_thread *threads = NULL;
	size_t total = 0;
	struct trail_error *err = debuggee_threads(live->debuggee, &threads, &total);
	if (err)
		return err;
	if (!ARRAY_RESERVE(live->threads, live->thread_capacity, total + 1))
		return error_no_memory();
	for (size_t i = 0; i < total; i++)
		live->threads[i] = (struct target_thread){
			.id = {live->pid, threads[i].tid},
			.name = threads[i].name,
			.position = live->history_is_fresh ? threads[i].position
							   : (struct trail_position){0},
			.is_paused = threads[i].is_paused,
		};
	*out = live->threads;
	*count = live->is_gone ? 0 : total;
	return NULL;
}

static struct trail_error *get_registers(struct live_target *live, struct thread_id thread,
					 struct machine_thread *raw, struct trail_registers *out)
{
	struct trail_error *err = debuggee_get_registers(live->debuggee, thread.tid, raw);
	if (!err)
		registers_unpack(&live->processor, raw->registers, raw->vectors, out);
	return err;
}

struct trail_error *present_read_registers(struct live_target *live, struct thread_id thread,
					   struct register_values *out)
{
	struct machine_thread raw;
	struct trail_registers registers;
	struct trail_error *err = get_registers(live, thread, &raw, &registers);
	if (!err)
		registers_from_x86_64(&live->layout, &registers, out);
	return err;
}

/* GDB writes many a register that it has not changed, and those are not worth a mark in the trail.
 */
struct trail_error *present_write_registers(struct live_target *live, struct thread_id thread,
					    const struct register_values *values)
{
	struct machine_thread old;
	struct trail_registers registers;
	struct trail_error *err = get_registers(live, thread, &old, &registers);
	if (err)
		return err;
	registers_pack(&live->processor, &registers, old.registers, old.vectors);
	struct machine_thread new = old;
	registers_to_x86_64(&live->layout, values, &registers);
	registers_pack(&live->processor, &registers, new.registers, new.vectors);
	if (memcmp(old.registers, new.registers, sizeof(old.registers)) != 0)
		err = debuggee_set_registers(live->debuggee, thread.tid, new.registers);
	if (!err && memcmp(old.vectors, new.vectors, sizeof(old.vectors)) != 0)
		err = debuggee_set_vectors(live->debuggee, thread.tid, new.vectors);
	return err;
}

/* GDB takes all of its points out at each stop, and mostly puts the same ones back. */
static struct trail_error *send_points(struct live_target *live, const struct stop_points *points)
{
	struct debug_wishes *wishes = debuggee_wishes(live->debuggee);
	struct trail_error *err = stop_points_to_table(points, &wishes->points);
	wishes->points_version++;
	wishes->passed_signals = points->passed_signals;
	for (size_t i = 0; i < DEBUG_CALLS_MAX; i++)
		wishes->caught_calls[i] = points->catches_syscalls && points->syscalls[i];
	return err;
}

static bool is_interrupted(void *context)
{
	return client_interrupted(((struct running *)context)->client);
}

static bool is_wanted(void *context, const struct debug_stop *stop)
{
	const struct running *running = context;
	if (stop->reason == DEBUG_WATCHPOINT)
		return point_table_find_range(&debuggee_wishes(running->live->debuggee)->points,
					      stop->address, 1, stop->access);
	return stop->reason == DEBUG_SIGNAL || running->how->points->catches_syscalls;
}

static void describe_stop(struct live_target *live, const struct debug_stop *given,
			  struct stop *out)
{
	static const enum stop_kind kinds[] = {
		[DEBUG_BREAKPOINT] = STOP_BREAKPOINT, [DEBUG_WATCHPOINT] = STOP_WATCHPOINT,
		[DEBUG_SIGNAL] = STOP_SIGNAL,	      [DEBUG_CALL] = STOP_SYSCALL,
		[DEBUG_RETURN] = STOP_SYSCALL_RETURN,
	};
	out->kind = given->reason < ARRAY_LENGTH(kinds) ? kinds[given->reason] : STOP_STEPPED;
	out->number = given->number;
	out->address = given->address;
	out->point_kind = !given->access		 ? POINT_BREAK
			  : given->access == RANGE_WRITE ? POINT_WRITE
			  : given->access == RANGE_READ	 ? POINT_READ
							 : POINT_ACCESS;
	if (given->reason != DEBUG_STARTED)
		return;
	debuggee_program(live->debuggee, &live->program);
	/* Their addresses were the old program's. GDB sends those that it finds in the new one. */
	for (uint32_t i = 0; live->experiment && i < agent_tracepoint_count(live->experiment); i++)
		agent_experiment_enable(live->experiment, i, false);
	out->kind = STOP_EXEC;
	out->path = live->program.path;
}

static struct stop describe_event(struct live_target *live, const struct debuggee_event *event,
				  const struct gdb_client *client)
{
	struct stop stop = {.thread = {live->pid, event->tid ? event->tid : live->pid}};
	int status = event->wait_status;
	switch (event->kind) {
	case DEBUGGEE_STOPPED:
		describe_stop(live, &event->stop, &stop);
		break;
	case DEBUGGEE_ENDED:
		stop.kind = WIFSIGNALED(status) ? STOP_KILLED : STOP_EXITED;
		stop.number = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status);
		break;
	case DEBUGGEE_NONE_RUNS:
		stop.kind = client && client->has_no_resumed ? STOP_NO_RESUMED : STOP_STEPPED;
		break;
	case DEBUGGEE_SUSPENDED: /* with no signal, or GDB would pass it on */
		stop.kind = STOP_SIGNAL;
		break;
	default:
		stop.kind = STOP_INTERRUPTED;
	}
	return stop;
}

struct trail_error *present_resume(struct live_target *live, const struct resumption *how,
				   struct gdb_client *client)
{
	struct trail_error *err = send_points(live, how->points);
	if (err)
		return err;
	struct thread_action only = thread_action_of(how);
	size_t count = how->actions ? how->action_count : 1;
	AUTO_FREE struct debuggee_action *actions = calloc(count + 1, sizeof(*actions));
	if (!actions)
		return error_no_memory();
	for (size_t i = 0; i < count; i++) {
		const struct thread_action *given = how->actions ? &how->actions[i] : &only;
		actions[i] = (struct debuggee_action){
			given->thread.tid,
			given->stays,
			{given->steps, given->signal, given->range_start, given->range_end}};
	}
	struct running running = {live, how, client};
	struct debuggee_run run = {
		.tid = how->thread.tid,
		.actions = actions,
		.action_count = count,
		.others_stay = how->is_alone,
		.is_interrupted = is_interrupted,
		.is_wanted = is_wanted,
		.context = &running,
	};
	struct debuggee_event event;
	debuggee_run(live->debuggee, &run, &event);
	live->history_is_fresh = false;
	live->is_gone = event.kind == DEBUGGEE_ENDED;
	live->target.stop = live->present_stop = describe_event(live, &event, client);
	live->tid = live->target.stop.thread.tid;
	if (event.kind == DEBUGGEE_SUSPENDED)
		client_print(client, "[The program was stopped by SIGSTOP]");
	return NULL;
}
