#include "replay/windows.h"

#define FIRST_WINDOW ((uint64_t)500000)
/* Short windows grow fast, since each may translate all its code again. */
#define EARLY_GROWTH 16
#define EARLY_WINDOW_MAX ((uint64_t)128000000)
/* A window this short takes every note. */
#define SHORT_WINDOW ((uint64_t)100000)
#define NOTES_MAX 30000

static uint64_t least(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static uint64_t greatest(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

/* A session about `width` before `end`. One that is at hand saves a seek. */
static struct trail_error *find_start(struct trail_replay *replay, const struct replay_image *image,
				      uint64_t end, uint64_t width, const struct session **out)
{
	*out = &replay->checkpoints[0].session;
	if (end <= width)
		return NULL;
	for (size_t i = replay->checkpoint_count + 1; i-- > 0;) {
		const struct session *session = i < replay->checkpoint_count
							? &replay->checkpoints[i].session
							: &replay->nearby;
		uint64_t clock = session->schedule.clock;
		if (session->machine && clock <= end - width / 4 * 3 && end - clock <= 3 * width) {
			*out = session;
			return NULL;
		}
	}
	struct goal goal = GOAL_NONE;
	enum arrival arrival;
	goal.clock = end - width;
	*out = &replay->now;
	return replay_go(replay, image, goal, &arrival);
}

struct trail_error *windows_search(struct trail_replay *replay, struct windows *windows)
{
	const uint64_t origin = replay->now.schedule.clock;
	uint64_t width = FIRST_WINDOW;
	uint64_t crowded = 0; /* a clock after which there are too many notes for one pass */
	struct goal goal = windows->goal;
	windows->clear_from = origin;
	for (;;) {
		const struct session *start;
		struct pass_outcome pass;
		uint64_t end = windows->clear_from;
		width = least(width, end - windows->floor + SHORT_WINDOW);
		struct trail_error *err = find_start(replay, windows->image, end, width, &start);
		if (err)
			return err;
		uint64_t clock = start->schedule.clock;
		err = windows->search(windows->context, start, goal,
				      width <= SHORT_WINDOW ? UINT64_MAX : NOTES_MAX, &pass);
		if (!err && pass.had_too_many) {
			/* It stopped within a slice of them, so what follows may be quiet. */
			crowded = clock + 1;
			width = pass.clock < end ? end - pass.clock : (end - clock) / 8;
			width = greatest(least(width, (end - clock) / 4), SHORT_WINDOW);
			continue;
		}
		if (err || pass.has_hit || start == &replay->checkpoints[0].session ||
		    clock < windows->floor)
			return err;
		goal.clock = windows->clear_from = clock;
		width = least(width * EARLY_GROWTH, greatest(origin - clock, EARLY_WINDOW_MAX));
		if (windows->limit)
			width = least(width, windows->limit(windows->context, clock));
		if (crowded && crowded < clock)
			width = least(width, greatest((clock - crowded) / 4, SHORT_WINDOW));
	}
}
