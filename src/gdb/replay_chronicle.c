#include "gdb/replay_chronicle.h"

#include <backtrail/cursor.h>

#include "base/array.h"
#include "base/cleanup.h"

int instant_compare(struct instant a, struct instant b)
{
	return a.clock != b.clock ? COMPARE(a.clock, b.clock) : COMPARE(a.rank, b.rank);
}

/* A call, its result and a signal may have the same time, and their kinds are in that order. */
uint64_t chronicle_rank(const struct trail_event *event)
{
	return event->time * 4 + (event->kind - TRAIL_EVENT_SYSCALL) + 1;
}

void chronicle_release(struct chronicle *chronicle)
{
	free(chronicle->events);
	*chronicle = (struct chronicle){0};
}

static bool is_wanted(const struct chronicle *chronicle, const struct image_thread *thread,
		      const struct trail_event *event)
{
	bool is_call =
		event->kind == TRAIL_EVENT_SYSCALL || event->kind == TRAIL_EVENT_SYSCALL_RESULT;
	/* A call at the first position is the exec that began the image. */
	return event->kind == TRAIL_EVENT_SIGNAL ||
	       (is_call && chronicle->has_syscalls && event->position.index > thread->first);
}

static struct trail_error *add_events(struct chronicle *chronicle, const struct trail *trail,
				      const struct image_thread *thread)
{
	struct trail_events *events = NULL;
	const struct trail_event *event;
	struct trail_error *err =
		trail_events_create(trail, (struct trail_position){thread->stream, thread->first},
				    TRAIL_BEFORE_EVENTS, &events);
	while (!err && !(err = trail_events_next(events, &event)) && event &&
	       event->position.index <= thread->last) {
		if (!is_wanted(chronicle, thread, event))
			continue;
		if (!ARRAY_RESERVE(chronicle->events, chronicle->capacity, chronicle->count + 1)) {
			err = error_no_memory();
			break;
		}
		chronicle->events[chronicle->count++] = (struct chronicle_event){
			{UINT64_MAX, chronicle_rank(event)},
			event->position,
			event->kind,
			event->kind == TRAIL_EVENT_SIGNAL ? event->signal.number
							  : (int)event->syscall.number};
	}
	trail_events_destroy(events);
	return err;
}

/* Whether the running thread stays at its position no longer after this step. */
static bool moves_on(const struct schedule *schedule, const struct step *step)
{
	return schedule->current < schedule->image->thread_count &&
	       (step->kind == STEP_RUN || step->kind == STEP_LEAVE || step->kind == STEP_END);
}

/* A system call happens as soon as its thread arrives, and the rest just before it goes on. */
static void time_step(struct chronicle *chronicle, size_t *next, const struct schedule *schedule,
		      const struct step *step)
{
	uint64_t index = schedule->threads[schedule->current].index;
	uint64_t limit = index + (step->kind == STEP_RUN ? step->count : 1);
	for (; *next < chronicle->count; ++*next) {
		struct chronicle_event *event = &chronicle->events[*next];
		bool ends_run = step->kind == STEP_RUN && event->kind == TRAIL_EVENT_SYSCALL;
		if (event->position.stream != schedule->image->threads[schedule->current].stream ||
		    event->position.index >= limit + ends_run)
			return;
		event->instant.clock = schedule->clock + event->position.index - index;
	}
}

/* `next` has each thread's first event. */
static struct trail_error *time_events(struct chronicle *chronicle, struct replayer *replayer,
				       size_t *next)
{
	struct schedule schedule = {0};
	struct trail_error *err =
		schedule_start(replayer->trail, &replayer->entries, chronicle->image, &schedule);
	for (struct step step; !err && !schedule.has_ended;) {
		err = schedule_peek(replayer->trail, &replayer->entries, &schedule, &step);
		if (err)
			break;
		if (moves_on(&schedule, &step))
			time_step(chronicle, &next[schedule.current], &schedule, &step);
		schedule_take(&schedule, &step);
	}
	schedule_release(&schedule);
	return err;
}

static int compare_events(const void *left, const void *right)
{
	return instant_compare(((const struct chronicle_event *)left)->instant,
			       ((const struct chronicle_event *)right)->instant);
}

struct trail_error *chronicle_load(struct chronicle *chronicle, struct replayer *replayer,
				   const struct replay_image *image, bool with_syscalls)
{
	if (chronicle->image == image && chronicle->has_syscalls >= with_syscalls)
		return NULL;
	chronicle_release(chronicle);
	AUTO_FREE size_t *firsts = calloc(image->thread_count, sizeof(*firsts));
	if (!firsts)
		return error_no_memory();
	*chronicle = (struct chronicle){.image = image, .has_syscalls = with_syscalls};
	struct trail_error *err = NULL;
	for (size_t i = 0; !err && i < image->thread_count; i++) {
		firsts[i] = chronicle->count;
		err = add_events(chronicle, replayer->trail, &image->threads[i]);
	}
	if (!err && chronicle->count) {
		err = time_events(chronicle, replayer, firsts);
		qsort(chronicle->events, chronicle->count, sizeof(*chronicle->events),
		      compare_events);
	}
	while (chronicle->count &&
	       chronicle->events[chronicle->count - 1].instant.clock == UINT64_MAX)
		chronicle->count--;
	if (err)
		chronicle_release(chronicle);
	return err;
}

/* Of the latest session from which the goal can be reached. */
static const struct schedule *schedule_before(const struct trail_replay *replay, struct goal goal)
{
	const struct session *best = &replay->checkpoints[0].session;
	for (size_t i = 1; i < replay->checkpoint_count + 2; i++) {
		const struct session *session = i < replay->checkpoint_count
							? &replay->checkpoints[i].session
						: i == replay->checkpoint_count ? &replay->nearby
										: &replay->now;
		if (session->machine && session_precedes(session, goal) &&
		    session->schedule.clock > best->schedule.clock)
			best = session;
	}
	return &best->schedule;
}

struct trail_error *chronicle_clock_of(struct trail_replay *replay, struct trail_position position,
				       uint64_t *out)
{
	struct replayer *replayer = &replay->replayer;
	struct goal goal = GOAL_NONE;
	goal.position = position;
	struct schedule schedule = {0};
	struct trail_error *err = schedule_copy(schedule_before(replay, goal), &schedule);
	size_t thread = err ? 0 : image_thread_of(schedule.image, position.stream);
	uint64_t clock = UINT64_MAX;
	for (struct step step; !err && !schedule.has_ended && clock == UINT64_MAX;) {
		err = schedule_peek(replayer->trail, &replayer->entries, &schedule, &step);
		if (err)
			break;
		if (schedule.current == thread && moves_on(&schedule, &step)) {
			uint64_t ahead = position.index - schedule.threads[thread].index;
			if (ahead < (step.kind == STEP_RUN ? step.count : 1))
				clock = schedule.clock + ahead;
		}
		schedule_take(&schedule, &step);
	}
	schedule_release(&schedule);
	if (!err)
		*out = clock;
	return err;
}

struct trail_error *chronicle_last_position(struct trail_replay *replay, struct trail_position *out)
{
	struct replayer *replayer = &replay->replayer;
	struct schedule schedule = {0};
	struct trail_error *err =
		schedule_copy(&replay->checkpoints[0].session.schedule, &schedule);
	for (struct step step; !err && !schedule.has_ended;) {
		err = schedule_peek(replayer->trail, &replayer->entries, &schedule, &step);
		if (err)
			break;
		if (moves_on(&schedule, &step))
			*out = (struct trail_position){
				schedule.image->threads[schedule.current].stream,
				schedule.threads[schedule.current].index};
		schedule_take(&schedule, &step);
	}
	schedule_release(&schedule);
	return err;
}
