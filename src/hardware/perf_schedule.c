#include "hardware/perf_schedule.h"

#include <string.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/cleanup.h"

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

void perf_schedule_mark_traced(const struct perf_schedule *schedule, struct perf_tasks *tasks)
{
	for (size_t i = schedule->first; i < schedule->end; i++)
		perf_tasks_mark_traced(tasks, schedule->turns[i].tid);
}

struct trail_error *perf_schedule_keep_events(struct perf_schedule *schedule,
					      const struct perf_tasks *tasks, const char *loss)
{
	struct perf_schedule kept = {0};
	struct trail_error *err = NULL;
	for (size_t i = schedule->first; i < schedule->end && !err; i++) {
		const struct perf_turn *turn = &schedule->turns[i];
		if (!(turn->event || loss) || !perf_tasks_is_traced(tasks, turn->tid))
			continue;
		if (!kept.has_begun || kept.running != turn->tid)
			err = perf_schedule_switch(&kept, turn->time, turn->tid);
		struct trail_event gap = {.kind = TRAIL_EVENT_GAP,
					  .time = turn->time,
					  .text = loss,
					  .gap.reason = TRAIL_GAP_LOST};
		err = err ? err : perf_schedule_add_event(&kept, turn->event ? *turn->event : gap);
		if (!err &&
		    (i + 1 == schedule->end || !turn[1].event || turn[1].time != turn->time))
			err = perf_schedule_switch(&kept, turn->time, PERF_NONE);
	}
	perf_schedule_release(schedule);
	*schedule = kept;
	return err;
}
