#include "hardware/pt_schedule.h"

#include <string.h>
#include <sys/param.h>

#include "base/array.h"
#include "trail/lock.h"
#include "trail/search.h"

void pt_schedule_init(struct pt_schedule *schedule, const struct task *task)
{
	*schedule = (struct pt_schedule){.task = *task};
	pthread_mutex_init(&schedule->lock, NULL);
}

static void drop_first(struct pt_schedule *schedule, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (schedule->entries[i].is_switch)
			schedule->task = schedule->entries[i].task;
		else
			free((char *)schedule->entries[i].event.text);
	}
	schedule->dropped += count;
	schedule->count -= count;
	if (count)
		memmove(schedule->entries, schedule->entries + count,
			schedule->count * sizeof(*schedule->entries));
}

void pt_schedule_release(struct pt_schedule *schedule)
{
	drop_first(schedule, schedule->count);
	free(schedule->entries);
	pthread_mutex_destroy(&schedule->lock);
}

struct trail_error *pt_schedule_add(struct pt_schedule *schedule, struct pt_entry entry)
{
	HOLD_LOCK(&schedule->lock);
	if (!ARRAY_RESERVE(schedule->entries, schedule->capacity, schedule->count + 1))
		return error_no_memory();
	if (!entry.is_switch && entry.event.text && !(entry.event.text = strdup(entry.event.text)))
		return error_no_memory();
	entry.time = schedule->latest_time = MAX(entry.time, schedule->latest_time);
	schedule->entries[schedule->count++] = entry;
	return NULL;
}

bool pt_schedule_get(struct pt_schedule *schedule, uint64_t number, struct pt_entry *out)
{
	HOLD_LOCK(&schedule->lock);
	if (number - schedule->dropped >= schedule->count)
		return false;
	*out = schedule->entries[number - schedule->dropped];
	return true;
}

uint64_t pt_schedule_seek(struct pt_schedule *schedule, uint64_t time, struct task *task)
{
	HOLD_LOCK(&schedule->lock);
	const struct pt_entry *entries = schedule->entries;
	size_t past = COUNT_LEADING(schedule->count, entries[i].time <= time);
	size_t switched = past;
	while (switched && !entries[switched - 1].is_switch)
		switched--;
	*task = switched ? entries[switched - 1].task : schedule->task;
	return schedule->dropped + past;
}

void pt_schedule_drop(struct pt_schedule *schedule, uint64_t number)
{
	HOLD_LOCK(&schedule->lock);
	size_t count = number - schedule->dropped;
	if (2 * count >= schedule->count)
		drop_first(schedule, count);
}
