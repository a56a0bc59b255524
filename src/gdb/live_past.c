/* The live target's history: the trail so far, opened again whenever the program has moved.
 *
 * With state the whole process is in the past or at the present. With flow only, each thread is. */
#include <elf.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "gdb/flow_target.h"
#include "gdb/live_parts.h"
#include "gdb/replay_target.h"

bool past_has_thread(const struct live_process *live, struct thread_id thread)
{
	for (size_t i = 0; i < live->traveller_count; i++) {
		if (live->history_has_state || live->travellers[i] == thread.tid)
			return true;
	}
	return false;
}

static struct trail_error *open_again(struct live_process *live)
{
	struct trail_target fresh = {0};
	const char *path = debuggee_trail_path(live->whole->debuggee);
	if (!path)
		return error_new(TRAIL_ERROR_UNSUPPORTED,
				 "the trail is not going to a file, so there is no history");
	debuggee_flush(live->whole->debuggee);
	struct trail_error *err = trail_open(path, &fresh.trail);
	err = err ? err : symbols_create(fresh.trail, NULL, &fresh.symbols);
	bool has_state = debuggee_has_state(live->whole->debuggee);
	if (!err && live->history.target && has_state && live->history_has_state) {
		err = replay_target_grow(live->history.target, fresh.trail, fresh.symbols);
		fresh.target = err ? NULL : TAKE(live->history.target);
	}
	if (err) {
		trail_target_close(&fresh);
		return err;
	}
	target_drop_trail(&live->whole->target);
	trail_target_close(&live->history);
	live->history = fresh;
	live->history_has_state = has_state;
	live->history_is_fresh = true;
	return NULL;
}

struct trail_error *past_refresh(struct live_process *live)
{
	struct trail_error *err = live->history_is_fresh ? NULL : open_again(live);
	live->whole->target.trail = live->history.trail;
	live->whole->target.symbols = live->history.symbols;
	return err;
}

/* Stream 0 if it is not among them. */
static struct trail_position position_among(const struct target_thread *threads, size_t count,
					    uint32_t tid)
{
	for (size_t i = 0; i < count; i++) {
		if (threads[i].id.tid == tid)
			return threads[i].position;
	}
	return (struct trail_position){0};
}

static struct trail_error *present_position(struct live_process *live, uint32_t tid,
					    struct trail_position *out)
{
	const struct target_thread *threads = NULL;
	size_t count = 0;
	struct trail_error *err = present_threads(live, &threads, &count);
	*out = position_among(threads, count, tid);
	return err;
}

struct trail_error *past_threads(struct live_process *live, const struct target_thread **out,
				 size_t *count)
{
	struct target *past = live->history.target;
	const struct target_thread *then = NULL;
	size_t count_then = 0;
	if (live->history_has_state)
		return past->ops->threads(past, out, count);
	struct trail_error *err = past->ops->threads(past, &then, &count_then);
	err = err ? err : present_threads(live, out, count);
	for (size_t i = 0; !err && i < *count; i++) {
		struct target_thread *thread = &live->threads[i];
		if (past_has_thread(live, thread->id))
			thread->position = position_among(then, count_then, thread->id.tid);
	}
	return err;
}

/* A flow target has a layout of its own. */
struct trail_error *past_read_registers(struct live_process *live, struct thread_id thread,
					struct register_values *out)
{
	struct target *past = live->history.target;
	struct register_values values = {0};
	struct trail_error *err = past->ops->read_registers(past, thread, &values);
	for (size_t i = 0; !err && i < past->layout->count; i++) {
		const struct register_slot *slot = &past->layout->slots[i];
		size_t number = values.is_known[i] ? register_find(&live->whole->layout, slot->name)
						   : live->whole->layout.count;
		if (number == live->whole->layout.count ||
		    live->whole->layout.slots[number].size != slot->size)
			continue;
		memcpy(out->bytes + live->whole->layout.slots[number].offset,
		       values.bytes + slot->offset, slot->size);
		out->is_known[number] = true;
	}
	return err;
}

/* Leaves the history's target at `end`, a present position; or for the flow, just before it. */
static struct trail_error *set_out(struct live_process *live, struct thread_id thread,
				   struct trail_position end)
{
	struct trail_target *history = &live->history;
	struct target_start start = {live->pid, end, false};
	struct trail_error *err = NULL;
	if (!ARRAY_RESERVE(live->travellers, live->traveller_capacity, live->traveller_count + 1))
		return error_no_memory();
	if (!history->target)
		err = (live->history_has_state ? replay_target_create : flow_target_create)(
			history->trail, history->symbols, start, &history->target);
	if (!err)
		err = live->history_has_state
			      ? replay_target_go_to_end(history->target, end)
			      : history->target->ops->go_to(history->target, end, NULL);
	/* Or else each new flow target would advise loading the extension. */
	if (!err && !live->history_has_state && live->whole->has_unwinder)
		err = history->target->ops->read_memory(history->target, thread,
							flow_frame_table(&live->whole->layout),
							&(char){0}, 1, &(size_t){0});
	if (err)
		return err;
	live->travellers[live->traveller_count++] = thread.tid;
	live->owes_signal |= live->present_stop.kind == STOP_SIGNAL;
	return NULL;
}

static void come_back(struct live_process *live, uint32_t tid)
{
	size_t kept = 0;
	for (size_t i = 0; !live->history_has_state && i < live->traveller_count; i++) {
		if (live->travellers[i] != tid)
			live->travellers[kept++] = live->travellers[i];
	}
	live->traveller_count = kept;
}

/* Whether the replay has no instruction left. At a signal or a call, it has that yet to finish. */
static struct trail_error *is_at_present(struct live_process *live, bool *out)
{
	struct target *past = live->history.target;
	const struct target_thread *now = NULL, *then = NULL;
	size_t count_now = 0, count_then = 0;
	struct trail_error *err = past->ops->threads(past, &then, &count_then);
	err = err ? err : present_threads(live, &now, &count_now);
	*out = !err && count_now == count_then && past->stop.kind != STOP_SIGNAL &&
	       past->stop.kind != STOP_SYSCALL;
	for (size_t i = 0; *out && i < count_now; i++)
		*out = position_among(then, count_then, now[i].id.tid).index ==
		       now[i].position.index;
	return err;
}

static bool is_in_loader(struct live_process *live, uint64_t address)
{
	uint64_t base = 0;
	Elf64_Ehdr file;
	Elf64_Phdr segment;
	size_t done = 0;
	for (const uint64_t *entry = live->program.auxv; *entry; entry += 2)
		base = *entry == AT_BASE ? entry[1] : base;
	trail_error_destroy(debuggee_read(live->whole->debuggee, live->tid, base, &file,
					  address - base < INT32_MAX ? sizeof(file) : 0, &done));
	for (size_t i = 0, count = done == sizeof(file) ? file.e_phnum : 0; i < count; i++) {
		done = 0;
		trail_error_destroy(debuggee_read(live->whole->debuggee, live->tid,
						  base + file.e_phoff + i * sizeof(segment),
						  &segment, sizeof(segment), &done));
		if (done == sizeof(segment) && address - base - segment.p_vaddr < segment.p_memsz)
			return true;
	}
	return false;
}

/* At its own breakpoints in the loader, GDB would read the libraries from memory that the flow
 * lacks, and then give up on them for good. */
static struct trail_error *choose_for_flow(struct live_process *live, const struct stop_points *all,
					   struct stop_points *out)
{
	*out = *all;
	out->items = calloc(all->count + 1, sizeof(*out->items));
	out->count = 0;
	if (!out->items)
		return error_no_memory();
	for (size_t i = 0; i < all->count; i++) {
		if (point_is_watch(&all->items[i]))
			return error_new(TRAIL_ERROR_UNSUPPORTED,
					 "this history holds no values to watch, since it has no "
					 "state; disable the watchpoints to go back");
		if (!is_in_loader(live, all->items[i].address))
			out->items[out->count++] = all->items[i];
	}
	return NULL;
}

static bool has_breakpoint_at(const struct stop_points *points, uint64_t address)
{
	for (size_t i = 0; i < points->count; i++) {
		if (points->items[i].address == address)
			return true;
	}
	return false;
}

/* The flow's last place is one instruction back already. Sets `*has_stopped` if that is far enough.
 */
static struct trail_error *judge_first_step(struct live_process *live, const struct resumption *how,
					    bool *has_stopped)
{
	struct target *past = live->history.target;
	struct register_values values = {0};
	struct trail_error *err = past->ops->read_registers(past, how->thread, &values);
	*has_stopped = how->steps ||
		       has_breakpoint_at(how->points,
					 register_get(past->layout, &values, past->layout->pc));
	past->stop =
		(struct stop){how->steps ? STOP_STEPPED : STOP_BREAKPOINT, .thread = how->thread};
	return err;
}

static struct trail_error *travel(struct live_process *live, struct resumption how,
				  struct trail_position end, struct gdb_client *client)
{
	struct stop_points chosen = {0};
	bool sets_out = !past_has_thread(live, how.thread);
	bool has_stopped = false;
	struct trail_error *err =
		live->history_has_state ? NULL : choose_for_flow(live, how.points, &chosen);
	AUTO_FREE struct stop_point *items = chosen.items;
	how.points = items ? &chosen : how.points;
	if (!err && sets_out)
		err = set_out(live, how.thread, end);
	if (!err && sets_out)
		err = live->history_has_state ? replay_target_catch_up(live->history.target, client)
					      : judge_first_step(live, &how, &has_stopped);
	if (err && sets_out)
		come_back(live, how.thread.tid);
	/* GDB keeps the present's libraries. */
	for (struct target *past = live->history.target; !err && !has_stopped;) {
		err = past->ops->resume(past, &how, client);
		has_stopped = past->stop.kind != STOP_LIBRARIES;
	}
	return err;
}

static struct trail_error *position_of(struct live_process *live, struct thread_id thread,
				       struct trail_position *out)
{
	struct target_thread found = {0};
	struct trail_error *err = target_find_thread(&live->whole->target, thread, &found);
	*out = found.position;
	return err;
}

struct trail_error *past_resume(struct live_process *live, const struct resumption *how,
				struct gdb_client *client, bool *runs_on)
{
	struct trail_position from, end;
	struct trail_error *err = past_refresh(live);
	*runs_on = false;
	err = err ? err : position_of(live, how->thread, &from);
	err = err ? err : present_position(live, how->thread.tid, &end);
	if (err)
		return err;
	if (!live->history_has_state && end.index == 1) {
		live->whole->target.stop = (struct stop){STOP_HISTORY_BEGIN, .thread = how->thread};
		return NULL;
	}
	struct stop *stop = &live->whole->target.stop;
	err = travel(live, *how, end, client);
	if (err && trail_error_code(err) == TRAIL_ERROR_CANCELLED) {
		trail_error_destroy(err);
		*stop = (struct stop){STOP_INTERRUPTED, .thread = how->thread};
		return NULL;
	}
	if (err)
		return err;

	*stop = live->history.target->stop;
	bool has_arrived = stop->kind == STOP_HISTORY_END;
	if (!has_arrived && live->history_has_state)
		err = is_at_present(live, &has_arrived);
	if (has_arrived)
		come_back(live, how->thread.tid);
	if (stop->kind == STOP_HISTORY_END) {
		*runs_on = !how->steps || from.index >= end.index;
		*stop = (struct stop){
			STOP_STEPPED,
			.thread = {live->pid, end.stream ? how->thread.tid : live->tid}};
	}
	return err;
}

struct trail_error *past_go_to(struct live_process *live, struct trail_position position,
			       struct gdb_client *client)
{
	const struct target_thread *threads = NULL;
	size_t count = 0;
	struct trail_error *err = past_refresh(live);
	err = err ? err : present_threads(live, &threads, &count);
	struct target_thread own = {0};
	for (size_t i = 0; !err && i < count; i++) {
		if (threads[i].position.stream == position.stream ||
		    (!own.id.tid && live->history_has_state))
			own = threads[i];
	}
	if (!err && !own.id.tid)
		err = error_new(
			TRAIL_ERROR_RANGE,
			"that is in no living thread of this process; open the trail to see it");
	if (err)
		return err;
	if (own.position.stream == position.stream && own.position.index == position.index) {
		come_back(live, own.id.tid);
		live->whole->target.stop = (struct stop){STOP_STEPPED, .thread = own.id};
		return NULL;
	}

	bool sets_out = !past_has_thread(live, own.id);
	err = sets_out ? set_out(live, own.id, own.position) : NULL;
	err = err ? err : live->history.target->ops->go_to(live->history.target, position, client);
	if (err && sets_out)
		come_back(live, own.id.tid);
	if (!err)
		live->whole->target.stop = live->history.target->stop;
	return err;
}
