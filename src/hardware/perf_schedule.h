/* Who ran on one CPU, and what happened to them, until its trace is decoded that far. */
#ifndef HARDWARE_PERF_SCHEDULE_H
#define HARDWARE_PERF_SCHEDULE_H

#include "hardware/perf_tasks.h"

struct perf_turn {
	uint64_t time;
	uint32_t tid;		   /* who runs from then on; PERF_NONE for nobody that is traced */
	struct trail_event *event; /* or else something that happened to that thread */
};

/* Zero it before use. */
struct perf_schedule {
	struct perf_turn *turns;
	size_t first;
	size_t end;
	size_t capacity;
	uint64_t added;	 /* turns in all, which numbers them */
	uint64_t latest; /* the time of the last */
	bool has_begun;
	uint32_t running; /* after the last turn, once it has begun */
	uint64_t left_at; /* when a thread was last switched out, if none has been in since; or 0 */
	uint64_t left_index; /* the number of the first turn since then */
};

void perf_schedule_release(struct perf_schedule *schedule);

struct trail_error *perf_schedule_switch(struct perf_schedule *schedule, uint64_t time,
					 uint32_t tid);

/* A perf_event_fn on a schedule, for the thread that is running. It copies the event. */
struct trail_error *perf_schedule_add_event(void *context, struct trail_event event);

/* Puts off the turns from that number on, that are still here, until that time. */
void perf_schedule_delay(struct perf_schedule *schedule, uint64_t number, uint64_t time);

/* For a CPU that has trace: marks the processes of its turns. */
void perf_schedule_mark_traced(const struct perf_schedule *schedule, struct perf_tasks *tasks);

/* For a CPU that has none: keeps only the events of marked processes, in turns of no length.
 * With a `loss`, each of their turns is a gap too. */
struct trail_error *perf_schedule_keep_events(struct perf_schedule *schedule,
					      const struct perf_tasks *tasks, const char *loss);

/* The oldest, or NULL. */
static inline const struct perf_turn *perf_schedule_peek(const struct perf_schedule *schedule)
{
	return schedule->first < schedule->end ? &schedule->turns[schedule->first] : NULL;
}

void perf_schedule_drop(struct perf_schedule *schedule);

#endif
