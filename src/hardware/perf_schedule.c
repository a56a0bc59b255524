#include "hardware/perf_schedule.h"

#include <string.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "hardware/perf_decoder.h"

struct event_copy {
	struct trail_event event;
	char text[];
};

void perf_schedule_release(struct perf_schedule *schedule)
{
	while (perf_schedule_peek(schedule))
		perf_schedule_drop(schedule);
	free(schedule->turns);
}

void perf_schedule_drop(struct perf_schedule *schedule)
{
	free(schedule->turns[schedule->first++].event);
	if (2 * schedule->first < schedule->end)
		return;
	schedule->end -= schedule->first;
	memmove(schedule->turns, schedule->turns + schedule->first,
		schedule->end * sizeof(*schedule->turns));
	schedule->first = 0;
}

static bool append(struct perf_schedule *schedule, struct perf_turn turn)
{
	if (!ARRAY_RESERVE(schedule->turns, schedule->capacity, schedule->end + 1))
		return false;
	turn.time = schedule->latest = MAX(turn.time, schedule->latest);
	schedule->turns[schedule->end++] = turn;
	schedule->added++;
	return true;
}

struct trail_error *perf_schedule_switch(struct perf_schedule *schedule, uint64_t time,
					 uint32_t tid)
{
	schedule->has_begun = true;
	schedule->running = tid;
	return append(schedule, (struct perf_turn){time, tid, NULL}) ? NULL : error_no_memory();
}

struct trail_error *perf_schedule_add_event(void *context, struct trail_event event)
{
	struct perf_schedule *schedule = context;
	const char *text = event.text ? event.text : "";
	size_t size = strlen(text) + 1;
	AUTO_FREE struct event_copy *copy = malloc(sizeof(*copy) + size);
	if (!copy ||
	    !append(schedule, (struct perf_turn){event.time, schedule->running, &copy->event}))
		return error_no_memory();
	copy->event = event;
	copy->event.text = memcpy(copy->text, text, size);
	copy = NULL;
	return NULL;
}

void perf_schedule_delay(struct perf_schedule *schedule, uint64_t number, uint64_t time)
{
	size_t count = MIN(schedule->added - number, schedule->end - schedule->first);
	for (size_t i = schedule->end - count; i < schedule->end; i++) {
		struct perf_turn *turn = &schedule->turns[i];
		turn->time = schedule->latest = MAX(turn->time, time);
		if (turn->event)
			turn->event->time = turn->time;
	}
}

static struct task task_on(const struct perf_world *world, const struct perf_queue *queue,
			   uint32_t tid, uint64_t time)
{
	struct task task = perf_tasks_at(world->tasks, tid, time);
	task.cpu = queue->cpu + 1;
	return task;
}

/* A trace with no times does not say which of its turns a ring has lost, so each gets a gap. */
static void play(const struct perf_world *world, struct perf_queue *queue, size_t count,
		 struct track *track)
{
	for (; count > 0; count--) {
		const struct perf_turn *turn = perf_schedule_peek(&queue->schedule);
		struct task task = task_on(world, queue, turn->tid, turn->time);
		track_time(track, turn->time);
		if (turn->event)
			track_event(track, turn->event);
		else
			track_enter(track, &task);
		if (queue->has_lost_turns && !turn->event && turn->tid != PERF_NONE)
			track_gap(track, TRAIL_GAP_LOST, "the ring may have overwritten it");
		perf_schedule_drop(&queue->schedule);
	}
}

/* Those up to the thread's last by that time. Its switch out comes before the record that ends its
 * fragment, and its exit after its instructions. */
static size_t turns_before(const struct perf_schedule *schedule, uint32_t tid, uint64_t time)
{
	size_t count = 0;
	for (size_t i = schedule->first; i < schedule->end && schedule->turns[i].time <= time;
	     i++) {
		const struct perf_turn *turn = &schedule->turns[i];
		if (turn->event && turn->event->kind == TRAIL_EVENT_EXIT)
			break;
		if (turn->tid == tid)
			count = i + 1 - schedule->first;
	}
	return count;
}

struct task perf_queue_enter(const struct perf_world *world, struct perf_queue *queue,
			     const struct perf_fragment *fragment, struct track *track)
{
	uint32_t tid = fragment->tid != PERF_NONE ? fragment->tid : queue->tid;
	if (tid == PERF_NONE && queue->schedule.has_begun)
		tid = queue->schedule.running;
	struct task task = task_on(world, queue, tid, fragment->time);
	if (!track)
		return task;
	play(world, queue, turns_before(&queue->schedule, tid, fragment->time), track);
	/* With no switches, only its end says when it ran, and it may have run elsewhere between.
	 */
	if (!queue->has_switches && fragment->time != UINT64_MAX && queue->cpu != PERF_NONE) {
		track_enter(track, &(struct task){.cpu = task.cpu});
		track_time(track, fragment->time);
	}
	track_enter(track, &task);
	if (fragment->lacks_start)
		track_gap(track, TRAIL_GAP_LOST, PERF_OVERWRITTEN);
	return task;
}

void perf_queue_leave(const struct perf_queue *queue, const struct perf_fragment *fragment,
		      struct track *track)
{
	const struct perf_turn *next = perf_schedule_peek(&queue->schedule);
	if (fragment->time != UINT64_MAX)
		track_time(track, next ? MIN(next->time, fragment->time) : fragment->time);
}

void perf_queue_finish(const struct perf_world *world, struct perf_queue *queue,
		       struct track *track)
{
	play(world, queue, queue->schedule.end - queue->schedule.first, track);
}
