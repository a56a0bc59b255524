/* Sends each of GDB's requests to the present or to the past. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/cleanup.h"
#include "gdb/flow_target.h"
#include "gdb/frame_registers.h"
#include "gdb/live_parts.h"
#include "gdb/tracing.h"

static struct live_target *whole_of(struct target *target)
{
	return (struct live_target *)target;
}

static struct live_process *live_of(struct target *target, uint32_t pid)
{
	return live_select(whole_of(target), pid);
}

/* Until GDB hears of its exec, it takes a vfork's child to share its parent's memory. */
static struct live_process *holder_of(struct target *target, struct thread_id *thread)
{
	const struct live_process *live = live_of(target, thread->pid);
	*thread = live->owed_stop == STOP_EXEC ? live->creator : *thread;
	return live_of(target, thread->pid);
}

static struct trail_error *list_threads(struct target *target, const struct target_thread **out,
					size_t *count)
{
	return live_threads(whole_of(target), out, count);
}

static struct trail_error *read_registers(struct target *target, struct thread_id thread,
					  struct register_values *out)
{
	struct live_process *live = holder_of(target, &thread);
	return past_has_thread(live, thread) ? past_read_registers(live, thread, out)
					     : present_read_registers(live, thread, out);
}

/* The thread that stopped last most likely had the last turn too, so using it logs no switch. */
static struct trail_error *read_memory(struct target *target, struct thread_id thread,
				       uint64_t address, void *bytes, size_t size, size_t *done)
{
	struct live_process *live = holder_of(target, &thread);
	struct target *past = live->history.target;
	live->whole->has_unwinder |= address == flow_frame_table(&live->whole->layout);
	return past_has_thread(live, thread)
		       ? past->ops->read_memory(past, thread, address, bytes, size, done)
		       : debuggee_read(live->whole->debuggee, live->tid, address, bytes, size,
				       done);
}

static struct trail_error *begin_change(struct live_process *live)
{
	if (live->traveller_count)
		return error_new(
			TRAIL_ERROR_UNSUPPORTED,
			"the past can't be changed; `record goto end` or `monitor goto end` "
			"returns to the running program");
	live->history_is_fresh = live->owes_signal = false;
	live->present_stop.kind = STOP_STEPPED;
	return NULL;
}

static struct trail_error *write_registers(struct target *target, struct thread_id thread,
					   const struct register_values *values)
{
	struct live_process *live = holder_of(target, &thread);
	struct trail_error *err = begin_change(live);
	return err ? err : present_write_registers(live, thread, values);
}

static struct trail_error *write_memory(struct target *target, struct thread_id thread,
					uint64_t address, const void *bytes, size_t size)
{
	struct live_process *live = holder_of(target, &thread);
	size_t done = 0;
	struct trail_error *err = begin_change(live);
	err = err ? err
		  : debuggee_write(live->whole->debuggee, live->tid, address, bytes, size, &done);
	if (!err && done < size)
		return error_new(TRAIL_ERROR_RANGE, "the program has no memory at 0x%" PRIx64,
				 address + done);
	return err;
}

static struct trail_error *resume_process(struct live_process *live, const struct resumption *how,
					  struct gdb_client *client)
{
	struct resumption rest = *how;
	bool runs_on = true;
	if (how->backwards || past_has_thread(live, how->thread)) {
		struct trail_error *err = past_resume(live, how, client, &runs_on);
		if (err || past_has_thread(live, how->thread) || how->backwards)
			return err;
		rest.signal = 0;
		rest.actions = client && client->yields ? rest.actions : NULL;
	}
	bool repeats_signal = live->owes_signal && !rest.signal;
	live->owes_signal = false;
	if (repeats_signal)
		live->whole->target.stop = live->present_stop;
	if (repeats_signal || !runs_on)
		return NULL;
	live->traveller_count = 0;
	return present_resume(live, &rest, client);
}

static struct trail_error *resume(struct target *target, const struct resumption *how,
				  struct gdb_client *client)
{
	struct live_target *whole = whole_of(target);
	struct resumption own = *how;
	struct stop_points points = *how->points;
	AUTO_FREE struct stop_point *items = calloc(points.count + 1, sizeof(*items));
	if (!items)
		return error_no_memory();
	live_sweep(whole);
	whole->latest = live_of(target, how->thread.pid);
	points.items = items;
	points.count = 0;
	for (size_t i = 0; i < how->points->count; i++) {
		if (how->points->items[i].pid == whole->latest->pid)
			items[points.count++] = how->points->items[i];
	}
	own.points = &points;
	if (whole->processes->next && how->is_for_all_processes && !how->backwards && !how->steps)
		client_print(client,
			     "[Only process %" PRIu32
			     " runs: Backtrail runs one inferior at a time]",
			     whole->latest->pid);
	return resume_process(whole->latest, &own, client);
}

/* The latest comes last, so that the target's trail is the newest. */
static struct trail_error *refresh_history(struct target *target)
{
	struct live_target *whole = whole_of(target);
	struct trail_error *err = NULL;
	for (struct live_process *live = whole->processes; !err && live; live = live->next)
		err = live == whole->latest || live->is_gone
			      ? NULL
			      : past_refresh(live_of(target, live->pid));
	return err ? err : past_refresh(live_of(target, whole->latest->pid));
}

static struct trail_error *go_to(struct target *target, struct trail_position position,
				 struct gdb_client *client)
{
	struct trail_error *err = refresh_history(target);
	if (err)
		return err;
	const struct trail_stream *stream = trail_stream_find(target->trail, position.stream);
	return past_go_to(live_of(target, stream ? stream->pid : 0), position, client);
}

static struct trail_error *set_recording(struct target *target, struct thread_id thread, bool is_on)
{
	struct live_process *live = live_of(target, thread.pid);
	if (live->traveller_count)
		return error_new(
			TRAIL_ERROR_UNSUPPORTED,
			"this is the past; `record goto end` returns to the running program");
	live->history_is_fresh = false;
	return debuggee_set_recording(live->whole->debuggee, thread.tid, is_on);
}

static struct trail_error *share_experiment(struct target *target, size_t size,
					    struct agent_experiment **out)
{
	void *memory = NULL;
	struct trail_error *err =
		debuggee_share_experiment(whole_of(target)->debuggee, size, &memory);
	if (!err)
		*out = whole_of(target)->experiment = memory;
	return err;
}

static struct trail_error *name_program(struct target *target, uint32_t pid, const char **out)
{
	*out = live_of(target, pid)->program.path;
	return NULL;
}

static struct trail_error *read_auxv(struct target *target, uint32_t pid, struct rsp_buffer *out)
{
	const uint64_t *auxv = live_of(target, pid)->program.auxv;
	size_t words = 2;
	while (auxv[words - 2])
		words += 2;
	rsp_put_bytes(out, auxv, words * sizeof(*auxv));
	return NULL;
}

static struct trail_error *read_signal_info(struct target *target, struct thread_id thread,
					    struct rsp_buffer *out)
{
	struct live_process *live = live_of(target, thread.pid);
	struct target *past = live->history.target;
	bool is_in_past = past_has_thread(live, thread);
	if (is_in_past && past->ops->signal_info)
		return past->ops->signal_info(past, thread, out);
	const struct debuggee_thread *threads = NULL;
	size_t count = 0;
	struct trail_error *err = debuggee_threads(live->whole->debuggee, &threads, &count);
	for (size_t i = 0; !is_in_past && i < count; i++) {
		if (threads[i].tid != thread.tid || threads[i].stop.reason != DEBUG_SIGNAL)
			continue;
		rsp_put_bytes(out, threads[i].stop.siginfo, sizeof(threads[i].stop.siginfo));
		return NULL;
	}
	return err ? err : error_new(TRAIL_ERROR_RANGE, "this thread did not stop for a signal");
}

static struct trail_error *leave(struct target *target, uint32_t pid, bool kills)
{
	struct live_target *whole = whole_of(target);
	for (struct live_process *live = whole->processes; live; live = live->next) {
		if (live->is_gone || (pid && live->pid != pid))
			continue;
		live->traveller_count = 0;
		live->is_gone = true;
		debuggee_select(whole->debuggee, live->pid);
		(kills ? debuggee_kill : debuggee_let_go)(whole->debuggee);
	}
	live_sweep(whole);
	if (target->stop.thread.pid != whole->latest->pid)
		target->stop = whole->latest->present_stop;
	return NULL;
}

struct trail_error *live_target_finish(struct target *target, struct record_outcome *out)
{
	struct live_target *whole = whole_of(target);
	tracing_release_kept(target);
	live_free_processes(whole);
	struct trail_error *err = debuggee_finish(whole->debuggee, out);
	register_layout_release(&whole->layout);
	free(whole->threads);
	free(whole);
	return err;
}

static void destroy(struct target *target)
{
	struct record_outcome outcome;
	trail_error_destroy(live_target_finish(target, &outcome));
	free(outcome.path);
}

static const struct target_ops live_ops = {
	.destroy = destroy,
	.threads = list_threads,
	.read_registers = read_registers,
	.read_memory = read_memory,
	.resume = resume,
	.go_to = go_to,
	.write_registers = write_registers,
	.write_memory = write_memory,
	.program = name_program,
	.auxv = read_auxv,
	.signal_info = read_signal_info,
	.refresh_history = refresh_history,
	.set_recording = set_recording,
	.share_experiment = share_experiment,
	.unpack_registers = registers_unpack_frame_x86_64,
	.leave = leave,
};

struct trail_error *live_target_create(const struct debuggee_options *options, struct target **out,
				       int *status)
{
	AUTO_FREE struct live_target *live = calloc(1, sizeof(*live));
	*status = RECORD_STATUS_FAILED;
	if (!live)
		return error_no_memory();
	processor_describe(&live->processor);
	struct trail_error *err = register_layout_x86_64(live->processor.components, &live->layout);
	err = err ? err : debuggee_start(options, &live->debuggee, status);
	if (err) {
		register_layout_release(&live->layout);
		return err;
	}
	struct live_target *whole = TAKE(live);
	err = live_add_process(whole, debuggee_pid(whole->debuggee), NULL, &whole->latest);
	if (err) {
		destroy(&whole->target);
		return err;
	}
	whole->target = (struct target){
		.ops = &live_ops,
		.abilities = TARGET_REVERSES | TARGET_EVALUATES_CONDITIONS | TARGET_STEPS_RANGES |
			     TARGET_CATCHES_SYSCALLS | TARGET_REPORTS_FORKS | TARGET_REPORTS_EXECS |
			     TARGET_IS_LIVE | TARGET_KEEPS_TRACING | TARGET_RUNS_NON_STOP |
			     (options->record.pid ? TARGET_WAS_ATTACHED : 0),
		.layout = &whole->layout,
		.stop = whole->latest->present_stop,
	};
	*out = &whole->target;
	return NULL;
}
