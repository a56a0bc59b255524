/* What the sideband says of one stream: its switches and events in order of time, numbered from 0.
 * One thread adds to it while others read. */
#ifndef HARDWARE_PT_SCHEDULE_H
#define HARDWARE_PT_SCHEDULE_H

#include <pthread.h>

#include "hardware/track.h"

struct pt_entry {
	uint64_t time;
	bool is_switch;
	union {
		struct task task;
		struct trail_event event; /* the schedule owns its text */
	};
};

struct pt_schedule {
	pthread_mutex_t lock;
	uint64_t dropped;
	struct task task; /* that runs after the dropped entries */
	uint64_t latest_time;
	struct pt_entry *entries;
	size_t count;
	size_t capacity;
};

void pt_schedule_init(struct pt_schedule *schedule, const struct task *task);
void pt_schedule_release(struct pt_schedule *schedule);

/* Copies an event's text. A time that goes back counts as the latest. */
struct trail_error *pt_schedule_add(struct pt_schedule *schedule, struct pt_entry entry);

/* False if there is none yet, or no more. The text is valid until the entry is dropped. */
bool pt_schedule_get(struct pt_schedule *schedule, uint64_t number, struct pt_entry *out);

/* Returns the number of the first entry after that time, and gives the task that runs then. */
uint64_t pt_schedule_seek(struct pt_schedule *schedule, uint64_t time, struct task *task);

/* Those below this number are needed no more. */
void pt_schedule_drop(struct pt_schedule *schedule, uint64_t number);

#endif
