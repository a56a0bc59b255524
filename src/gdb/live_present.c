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
	const struct live_process *live;
	const struct resumption *how;
	struct gdb_client *client;
};

struct trail_error *present_threads(struct live_process *live, const struct target_thread **out,
				    size_t *count)
{
	const struct debuggee_thread *threads = NULL;
	size_t total = 0;
	struct trail_error *err = debuggee_threads(live->whole->debuggee, &threads, &total);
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

static struct trail_error *get_registers(struct live_process *live, struct thread_id thread,
					 struct machine_thread *raw, struct trail_registers *out)
{
	struct trail_error *err = debuggee_get_registers(live->whole->debuggee, thread.tid, raw);
	if (!err)
		registers_unpack(&live->whole->processor, raw->registers, raw->vectors, out);
	return err;
}

struct trail_error *present_read_registers(struct live_process *live, struct thread_id thread,
					   struct register_values *out)
{
	struct machine_thread raw;
	struct trail_registers registers;
	struct trail_error *err = get_registers(live, thread, &raw, &registers);
	if (!err)
		registers_from_x86_64(&live->whole->layout, &registers, out);
	return err;
}

/* GDB writes many a register that it has not changed, and those are not worth a mark in the trail.
 */
struct trail_error *present_write_registers(struct live_process *live, struct thread_id thread,
					    const struct register_values *values)
{
	struct machine_thread old;
	struct trail_registers registers;
	struct trail_error *err = get_registers(live, thread, &old, &registers);
	if (err)
		return err;
	registers_pack(&live->whole->processor, &registers, old.registers, old.vectors);
	struct machine_thread new = old;
	registers_to_x86_64(&live->whole->layout, values, &registers);
	registers_pack(&live->whole->processor, &registers, new.registers, new.vectors);
	if (memcmp(old.registers, new.registers, sizeof(old.registers)) != 0)
		err = debuggee_set_registers(live->whole->debuggee, thread.tid, new.registers);
	if (!err && memcmp(old.vectors, new.vectors, sizeof(old.vectors)) != 0)
		err = debuggee_set_vectors(live->whole->debuggee, thread.tid, new.vectors);
	return err;
}

/* GDB takes all of its points out at each stop, and mostly puts the same ones back. */
static struct trail_error *send_wishes(struct live_process *live, const struct stop_points *points,
				       const struct gdb_client *client)
{
	struct debug_wishes *wishes = debuggee_wishes(live->whole->debuggee);
	struct trail_error *err = stop_points_to_table(points, &wishes->points);
	wishes->points_version++;
	wishes->debugs_children = client && client->has_multiprocess && client->has_fork_events &&
				  client->has_vfork_events && client->has_exec_events &&
				  !client->yields;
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
		return point_table_find_range(
			&debuggee_wishes(running->live->whole->debuggee)->points, stop->address, 1,
			stop->access);
	return stop->reason == DEBUG_SIGNAL || running->how->points->catches_syscalls;
}

static void describe_exec(struct live_process *live, struct stop *out)
{
	struct agent_experiment *experiment = live->whole->experiment;
	debuggee_program(live->whole->debuggee, out->thread.tid, &live->program);
	/* Their addresses were the old program's. GDB sends those that it finds in the new one. */
	for (uint32_t i = 0; experiment && i < agent_tracepoint_count(experiment); i++)
		agent_experiment_enable(experiment, i, false);
	out->path = live->program.path;
}

static void describe_stop(const struct debug_stop *given, struct stop *out)
{
	static const enum stop_kind kinds[] = {
		[DEBUG_BREAKPOINT] = STOP_BREAKPOINT, [DEBUG_WATCHPOINT] = STOP_WATCHPOINT,
		[DEBUG_SIGNAL] = STOP_SIGNAL,	      [DEBUG_CALL] = STOP_SYSCALL,
		[DEBUG_RETURN] = STOP_SYSCALL_RETURN, [DEBUG_STARTED] = STOP_EXEC,
		[DEBUG_FORKED] = STOP_FORK,	      [DEBUG_VFORKED] = STOP_VFORK,
	};
	out->kind = given->reason < ARRAY_LENGTH(kinds) ? kinds[given->reason] : STOP_STEPPED;
	out->number = given->number;
	out->address = given->address;
	out->point_kind = !given->access		 ? POINT_BREAK
			  : given->access == RANGE_WRITE ? POINT_WRITE
			  : given->access == RANGE_READ	 ? POINT_READ
							 : POINT_ACCESS;
}

static struct stop describe_event(struct live_process *live, const struct debuggee_event *event,
				  const struct gdb_client *client)
{
	struct stop stop = {.thread = {live->pid, event->tid ? event->tid : live->pid}};
	int status = event->wait_status;
	switch (event->kind) {
	case DEBUGGEE_STOPPED:
		describe_stop(&event->stop, &stop);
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

/* By the time that a vfork is reported, its child has made an exec. GDB expects to hear of that,
 * and of the vfork's end, when it next resumes each. */
static struct trail_error *add_child(struct live_process *parent, struct stop *stop)
{
	struct live_process *child = NULL;
	struct trail_error *err =
		live_add_process(parent->whole, (uint32_t)stop->number, parent, &child);
	if (err)
		return err;
	stop->child = (struct thread_id){child->pid, child->tid};
	if (stop->kind == STOP_VFORK) {
		parent->owed_stop = STOP_VFORK_DONE;
		child->owed_stop = STOP_EXEC;
		child->creator = stop->thread;
	}
	return NULL;
}

static struct trail_error *run(struct live_process *live, const struct resumption *how,
			       struct gdb_client *client, struct stop *out)
{
	struct trail_error *err = send_wishes(live, how->points, client);
	if (err)
		return err;
	struct thread_action only = thread_action_of(how);
	size_t count = how->actions ? how->action_count : 1;
	AUTO_FREE struct debuggee_action *actions = calloc(count + 1, sizeof(*actions));
	if (!actions)
		return error_no_memory();
	for (size_t i = 0; i < count; i++) {
		const struct thread_action *given = how->actions ? &how->actions[i] : &only;
		bool passes = how->passes_breakpoint && !given->signal &&
			      thread_id_equal(given->thread, live->whole->target.stop.thread);
		actions[i] = (struct debuggee_action){given->thread.tid,
						      given->stays,
						      {given->steps, passes, given->signal,
						       given->range_start, given->range_end}};
	}
	struct running running = {live, how, client};
	struct debuggee_run wanted = {
		.tid = how->thread.tid,
		.actions = actions,
		.action_count = count,
		.others_stay = how->is_alone,
		.is_interrupted = is_interrupted,
		.is_wanted = is_wanted,
		.context = &running,
	};
	struct debuggee_event event;
	debuggee_run(live->whole->debuggee, &wanted, &event);
	live->history_is_fresh = false;
	live->is_gone = event.kind == DEBUGGEE_ENDED;
	/* The user may open the trail next. */
	if (live->is_gone)
		debuggee_flush(live->whole->debuggee);
	*out = describe_event(live, &event, client);
	if (event.kind == DEBUGGEE_SUSPENDED)
		client_print(client, "[The program was stopped by SIGSTOP]");
	return out->kind == STOP_FORK || out->kind == STOP_VFORK ? add_child(live, out) : NULL;
}

struct trail_error *present_resume(struct live_process *live, const struct resumption *how,
				   struct gdb_client *client)
{
	struct stop stop = {live->owed_stop, .thread = {live->pid, live->tid}};
	live->owed_stop = STOP_STEPPED;
	struct trail_error *err = stop.kind == STOP_STEPPED ? run(live, how, client, &stop) : NULL;
	if (err)
		return err;
	live_select(live->whole, live->pid);
	if (stop.kind == STOP_EXEC)
		describe_exec(live, &stop);
	live->whole->target.stop = live->present_stop = stop;
	live->tid = stop.thread.tid;
	return NULL;
}
