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
