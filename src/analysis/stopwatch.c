#include "analysis/stopwatch.h"

/* The most that a stub runs when it merely jumps on: endbr64, jmp. */
#define STUB_INSTRUCTIONS_MAX 2

void stopwatch_start(struct stopwatch *watch, uint32_t stream)
{
	*watch = (struct stopwatch){watch->clock, watch->fail, watch->context, .stream = stream};
}

/* Hands the error on, if there is one. After damage, the clock makes do with estimates. */
static bool should_retry(struct stopwatch *watch, struct trail_error *error)
{
	if (!error)
		return false;
	bool damage = trail_error_code(error) == TRAIL_ERROR_CORRUPT;
	watch->fail(watch->context, error);
	return damage;
}

void stopwatch_find_interval(struct stopwatch *watch, uint64_t position)
{
	struct trail_position at = {watch->stream, position};
	struct trail_error *error = clock_find(watch->clock, at, &watch->interval);
	if (!error)
		return;
	/* Should the clock fail for good, time stands still. */
	watch->interval = (struct clock_interval){
		.start = {position, watch->now.time, watch->now.off_cpu}, .length = INT64_MAX};
	while (should_retry(watch, error))
		error = clock_find(watch->clock, at, &watch->interval);
}

static void move_to_arrival(struct stopwatch *watch, uint64_t position)
{
	struct trail_position at = {watch->stream, position};
	struct trail_moment moment = {watch->now.time, watch->now.off_cpu, false};
	while (should_retry(watch,
			    trail_clock_read(watch->clock, at, TRAIL_BEFORE_EVENTS, &moment)))
		continue;
	watch->now = (struct cost){position, moment.time, moment.off_cpu};
	watch->measured = moment.measured;
}

void stopwatch_move_for(struct stopwatch *watch, enum stack_change change, uint64_t flags,
			uint64_t entered, uint64_t position)
{
	if (change == STACK_UNWIND && position != watch->now.instructions) {
		/* The time of a gap belongs to none of the frames that it ends. */
		move_to_arrival(watch, position);
		watch->arrived = true;
	} else if (change == STACK_LEAVE && flags & STACK_STUB && watch->measured &&
		   watch->now.instructions == entered &&
		   position - entered <= STUB_INSTRUCTIONS_MAX) {
		/* The stamp of a call through a stub serves for the function behind it. */
		watch->now.instructions = position;
	} else {
		if (watch->arrived && change == STACK_ENTER)
			watch->now.instructions = 0;
		watch->arrived &= change == STACK_UNWIND;
		stopwatch_move(watch, position);
	}
}
