#include "gdb/target.h"

#include <backtrail/cursor.h>
#include <inttypes.h>
#include <string.h>

#include "analysis/crash.h"
#include "base/cleanup.h"
#include "isa/linux.h"
#include "trail/threads.h"

void target_drop_trail(struct target *target)
{
	if (target->forget_trail)
		target->forget_trail(target->trail_cache);
	target->forget_trail = NULL;
	target->trail = NULL;
	target->symbols = NULL;
}

struct trail_error *target_find_thread(struct target *target, struct thread_id id,
				       struct target_thread *out)
{
	const struct target_thread *threads;
	size_t count;
	struct trail_error *err = target->ops->threads(target, &threads, &count);
	if (err)
		return err;
	for (size_t i = 0; i < count; i++) {
		if ((!id.pid || id.pid == threads[i].id.pid) &&
		    (!id.tid || id.tid == threads[i].id.tid)) {
			*out = threads[i];
			return NULL;
		}
	}
	return error_new(TRAIL_ERROR_RANGE, "thread %" PRIu32 " is not alive at this point",
			 id.tid);
}

static bool ended_its_process(const struct trail *trail, const struct trail_stream *stream)
{
	struct trail_events *events = NULL;
	const struct trail_event *event;
	bool has_ended = false;
	struct trail_error *err =
		trail_events_create(trail, (struct trail_position){stream->id, stream->end},
				    TRAIL_BEFORE_EVENTS, &events);
	while (!err && !(err = trail_events_next(events, &event)) && event) {
		const struct syscall_info *call =
			event->kind == TRAIL_EVENT_SYSCALL
				? linux_syscall((enum trail_isa)event->syscall.isa,
						event->syscall.number)
				: NULL;
		has_ended |= call && strcmp(call->name, "exit_group") == 0;
	}
	trail_events_destroy(events);
	trail_error_destroy(err);
	return has_ended;
}

/* A machine's first process tells nothing, so there it is the last to run, idling aside. */
static const struct trail_stream *chosen_process(const struct trail *trail,
						 const struct selection *selection)
{
	const struct trail_stream *chosen = trail_stream_find(trail, selection->ranges[0].stream);
	for (size_t i = 0; trail_has_cpus(trail) && i < selection->count; i++) {
		const struct trail_stream *stream =
			trail_stream_find(trail, selection->ranges[i].stream);
		if (stream->pid && (!chosen->pid || stream->end_time > chosen->end_time))
			chosen = stream;
	}
	return chosen;
}

/* The one that made the process exit, or else the one that lasted longest. */
static const struct trail_stream *last_thread(const struct trail *trail,
					      const struct selection *selection)
{
	const struct trail_stream *first = chosen_process(trail, selection);
	const struct trail_stream *last = first;
	for (size_t i = 0; i < selection->count; i++) {
		const struct trail_stream *stream =
			trail_stream_find(trail, selection->ranges[i].stream);
		if (stream->pid != first->pid)
			continue;
		if (stream->exit && stream->exit->exit.process && ended_its_process(trail, stream))
			return stream;
		last = stream->end_time > last->end_time ? stream : last;
	}
	return last;
}

struct trail_error *target_start_position(const struct trail *trail, struct target_start start,
					  struct trail_position *out)
{
	if (start.position.stream) {
		struct trail_error *err = trail_position_check(trail, start.position);
		if (!err)
			*out = start.position;
		return err;
	}
	AUTO_FREE struct selection_range *ranges =
		calloc(trail_thread_count(trail) + 1, sizeof(*ranges));
	if (!ranges)
		return error_no_memory();
	struct selection selection = {ranges, 0};
	const struct trail_stream *stream;
	for (size_t i = 0; (stream = trail_thread_at(trail, i)); i++)
		if ((!start.pid || stream->pid == start.pid) && stream->instructions)
			ranges[selection.count++] =
				(struct selection_range){stream->id, stream->first, stream->end};
	if (!selection.count && start.pid)
		return error_new(TRAIL_ERROR_RANGE,
				 "%s has no instructions of process %" PRIu32
				 "; `backtrail info` lists what it has",
				 trail_info(trail)->path, start.pid);
	if (!selection.count)
		return error_new(TRAIL_ERROR_RANGE, "%s holds no instructions to step through",
				 trail_info(trail)->path);
	if (start.at_beginning) {
		*out = (struct trail_position){ranges[0].stream, ranges[0].from};
		return NULL;
	}
	const struct selection_range *crashed = crash_find(trail, &selection);
	stream = crashed ? trail_stream_find(trail, crashed->stream)
			 : last_thread(trail, &selection);
	*out = (struct trail_position){stream->id, stream->end};
	return NULL;
}
