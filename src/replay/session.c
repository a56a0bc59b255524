#include "replay/session.h"

#include <inttypes.h>
#include <string.h>

/* What other things cost, in instructions. */
#define WORK_OF_ENTRY 500
#define WORK_OF_MAPPING 20000
#define WORK_OF_EXACT_STOP_MAX 600000
/* Between two reports of progress. */
#define WORK_OF_BATCH ((uint64_t)100000000)

static uint64_t least(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

struct trail_error *session_start(struct replayer *replayer, const struct replay_image *image,
				  const struct session *parent, struct session *out)
{
	struct session session = {0};
	struct trail_error *err =
		schedule_start(replayer->trail, &replayer->entries, image, &session.schedule);
	if (!err)
		err = machines_fork(&replayer->machines, parent ? parent->machine : MACHINE_EMPTY,
				    &session.machine);
	if (err)
		session_end(replayer, &session);
	else
		*out = session;
	return err;
}

struct trail_error *session_copy(struct replayer *replayer, const struct session *session,
				 struct session *out)
{
	struct session copy = {.work = session->work, .time = session->time};
	struct trail_error *err = schedule_copy(&session->schedule, &copy.schedule);
	err = err ? err : machines_fork(&replayer->machines, session->machine, &copy.machine);
	if (err)
		session_end(replayer, &copy);
	else
		*out = copy;
	return err;
}

void session_end(struct replayer *replayer, struct session *session)
{
	machines_discard(&replayer->machines, session->machine);
	schedule_release(&session->schedule);
	*session = (struct session){0};
}

static struct trail_error *check_processor(const struct replayer *replayer,
					   const struct state_entry *entry)
{
	uint32_t needed[FEATURE_WORDS] = {0};
	for (size_t i = 0; i < FEATURE_WORDS && (i + 1) * sizeof(uint32_t) <= entry->data_size; i++)
		needed[i] = (uint32_t)load_le(entry->data + i * sizeof(uint32_t), sizeof(uint32_t));
	const char *lacking = processor_lacks(replayer->machines.area->processor.features, needed);
	return lacking ? error_new(TRAIL_ERROR_UNSUPPORTED,
				   "this processor lacks %s, which the recording's had; replay on "
				   "one that has it (see /proc/cpuinfo)",
				   lacking)
		       : NULL;
}

/* The machine must have a cache before anything else, and only one. */
static bool is_in_place(const struct schedule *schedule, uint8_t kind)
{
	uint8_t opening = schedule->image->fork.stream ? STATE_INHERIT : STATE_IMAGE;
	return schedule->entries ? kind != STATE_INHERIT && kind != STATE_IMAGE : kind == opening;
}

static struct trail_error *order_entry(struct replayer *replayer, struct session *session,
				       struct state_entry entry)
{
	struct trail_error *err = NULL;
	if (!is_in_place(&session->schedule, entry.kind))
		return error_new(TRAIL_ERROR_CORRUPT,
				 "%s: the state of stream %" PRIu32 " has no proper beginning",
				 trail_info(replayer->trail)->path,
				 session_position(session).stream);
	if (entry.kind == STATE_TURN || entry.kind == STATE_INHERIT)
		return NULL;
	if (entry.kind == STATE_IMAGE)
		err = check_processor(replayer, &entry);
	if (entry.kind == STATE_MAP && entry.fields[3]) {
		entry.field_count = 5;
		err = files_unpack(&replayer->files, replayer->trail, replayer->machines.files,
				   entry.fields[3], entry.fields[1], &entry.fields[4]);
	}
	session->work +=
		(entry.kind >= STATE_MAP ? WORK_OF_MAPPING : WORK_OF_ENTRY) + entry.data_size;
	struct order order = {entry.kind, entry.field_count, entry.data_size, entry.index};
	return err ? err
		   : machines_order(&replayer->machines, session->machine, order, entry.fields,
				    entry.data);
}

static struct trail_error *take_step(struct replayer *replayer, struct session *session,
				     const struct step *step)
{
	struct schedule *schedule = &session->schedule;
	struct trail_error *err = NULL;
	if (step->kind == STEP_ENTRY)
		err = order_entry(replayer, session, step->entry);
	schedule_take(schedule, step);
	if (step->kind == STEP_RUN) {
		session->work +=
			step->count + (step->ends_by_itself
					       ? 0
					       : least(100 * step->count, WORK_OF_EXACT_STOP_MAX));
		return ORDER(&replayer->machines, session->machine, ORDER_RUN, step->count,
			     !step->ends_by_itself);
	}
	if (step->kind != STEP_SWITCH)
		return err;
	const struct thread_place *thread = &schedule->threads[step->thread];
	uint64_t fields[] = {thread->slot, schedule->image->threads[step->thread].stream};
	return machines_order(&replayer->machines, session->machine,
			      (struct order){ORDER_SWITCH, 2, 0, thread->index}, fields, NULL);
}

static bool is_at(const struct schedule *schedule, size_t thread, struct goal goal)
{
	return thread == schedule->current && thread < schedule->image->thread_count &&
	       schedule->threads[thread].index == goal.position.index && schedule->entries > 0;
}

/* Cuts a run short at the goal. Returns whether the goal has been reached instead. */
static bool meets_goal(const struct session *session, struct goal goal, size_t thread,
		       struct step *step, enum arrival *out)
{
	const struct schedule *schedule = &session->schedule;
	bool is_over = step->kind == STEP_RUN || step->kind == STEP_LEAVE || step->kind == STEP_END;
	if (is_at(schedule, thread, goal) && (goal.on_arrival || is_over))
		*out = ARRIVED_AT_POSITION;
	else if (step->kind == STEP_RUN && schedule->clock >= goal.clock)
		*out = ARRIVED_AT_CLOCK;
	else if (session->work >= goal.work && step->kind != STEP_END)
		*out = ARRIVED_AT_WORK;
	else {
		if (step->kind != STEP_RUN)
			return false;
		uint64_t count = least(goal.clock - schedule->clock, goal.work - session->work);
		if (step->thread == thread && goal.position.index > schedule->threads[thread].index)
			count = least(count, goal.position.index - schedule->threads[thread].index);
		step->ends_by_itself &= count >= step->count;
		step->count = least(count, step->count);
		return false;
	}
	return true;
}

static struct trail_error *advance_a_batch(struct replayer *replayer, struct session *session,
					   struct goal goal, const struct step_watcher *watcher,
					   enum arrival *out)
{
	struct schedule *schedule = &session->schedule;
	size_t thread = image_thread_of(schedule->image, goal.position.stream);
	struct trail_error *err = NULL;
	*out = ARRIVED_AT_END;
	for (struct step step; !err && !schedule->has_ended;) {
		err = schedule_peek(replayer->trail, &replayer->entries, schedule, &step);
		if (err || meets_goal(session, goal, thread, &step, out))
			break;
		bool stops = false;
		err = watcher ? watcher->see(watcher->context, session, &step, &stops) : NULL;
		if (stops) {
			*out = ARRIVED_FOR_WATCHER;
			break;
		}
		err = err ? err : take_step(replayer, session, &step);
	}
	return err ? err : machines_flush(&replayer->machines);
}

struct trail_error *session_advance(struct replayer *replayer, struct session *session,
				    struct goal goal, const struct step_watcher *watcher,
				    enum arrival *out)
{
	const struct trail_replay_options *options = &replayer->options;
	for (;;) {
		struct goal batch = goal;
		uint64_t before = session->schedule.clock;
		batch.work = least(goal.work, session->work + WORK_OF_BATCH);
		struct trail_error *err = advance_a_batch(replayer, session, batch, watcher, out);
		if (err)
			return err;
		if (options->progress &&
		    !options->progress(options->context, session->schedule.clock - before))
			return error_new(TRAIL_ERROR_CANCELLED, "the replay was interrupted");
		if (*out != ARRIVED_AT_WORK || session->work >= goal.work)
			return NULL;
	}
}

bool session_precedes(const struct session *session, struct goal goal)
{
	const struct schedule *schedule = &session->schedule;
	size_t at = image_thread_of(schedule->image, goal.position.stream);
	if (schedule->clock > goal.clock || (schedule->has_ended && goal.clock != UINT64_MAX))
		return false;
	if (at == schedule->image->thread_count)
		return true;
	const struct thread_place *thread = &schedule->threads[at];
	if (thread->index != goal.position.index)
		return thread->index < goal.position.index;
	return !goal.on_arrival && !thread->has_left && !schedule->has_ended;
}

struct trail_position session_position(const struct session *session)
{
	const struct schedule *schedule = &session->schedule;
	if (schedule->current == schedule->image->thread_count)
		return (struct trail_position){0};
	return (struct trail_position){schedule->image->threads[schedule->current].stream,
				       schedule->threads[schedule->current].index};
}
