/* The last hit is sought in windows that go back from the moment, and grow. So the cost is in
 * proportion to how long ago it was, and a hot address is never watched for long. */
#include "replay/watch.h"

#include <inttypes.h>
#include <string.h>

#include "replay/watch_pass.h"

#define FIRST_WINDOW ((uint64_t)500000)
#define WINDOW_GROWTH 16
/* A window this short takes every candidate. */
#define SHORT_WINDOW ((uint64_t)100000)
#define CANDIDATES_MAX 30000

struct trail_error *moment_at(struct trail_replay *replay, struct trail_position position,
			      bool on_arrival, struct moment *out)
{
	const struct replayer *replayer = &replay->replayer;
	struct moment moment = {NULL, GOAL_NONE};
	struct trail_error *err = replay_image_at(replay, position, &moment.image);
	if (err)
		return err;
	if (on_arrival)
		moment.image = images_find(&replayer->images, replayer->trail, position, true);
	moment.goal.position = position;
	moment.goal.on_arrival = on_arrival;
	*out = moment;
	return NULL;
}

struct trail_error *moment_go(struct trail_replay *replay, struct moment moment)
{
	struct trail_position position = moment.goal.position;
	enum arrival arrival;
	struct trail_error *err = replay_go(replay, moment.image, moment.goal, &arrival);
	if (err || !position.stream || arrival == ARRIVED_AT_POSITION)
		return err;
	return error_new(TRAIL_ERROR_RANGE,
			 "the state ends before %" PRIu32 ":%" PRIu64
			 "; `backtrail verify` says why",
			 position.stream, position.index);
}

struct last_hit {
	struct watch_hit *hit;
	size_t size;
};

static struct trail_error *keep_hit(void *context, const struct watch_hit *hit)
{
	struct last_hit *last = context;
	memcpy(last->hit, hit, offsetof(struct watch_hit, old_bytes));
	memcpy(last->hit->old_bytes, hit->old_bytes, last->size);
	memcpy(last->hit->new_bytes, hit->new_bytes, last->size);
	return NULL;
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

static struct trail_error *find_last_in_image(struct trail_replay *replay, struct watched watched,
					      struct moment before, struct watch_hit *out)
{
	struct trail_error *err = moment_go(replay, before);
	uint64_t end = replay->now.schedule.clock;
	uint64_t width = FIRST_WINDOW;
	uint64_t crowded = 0; /* a clock after which there are too many candidates for one pass */
	struct goal goal = before.goal;
	while (!err) {
		const struct session *start;
		err = find_start(replay, before.image, end, width, &start);
		if (err)
			break;
		uint64_t clock = start->schedule.clock;
		struct watch_pass pass = {
			watched, width <= SHORT_WINDOW ? UINT64_MAX : CANDIDATES_MAX, keep_hit,
			.context = &(struct last_hit){out, watched.size}};
		out->writer = WRITER_NONE;
		err = watch_pass_run(&replay->replayer, start, goal, &pass);
		if (pass.had_too_many) {
			/* It stopped within a slice of them, so what follows may be quiet. */
			crowded = clock + 1;
			width = pass.clock < end ? end - pass.clock : (end - clock) / 8;
			width = width < (end - clock) / 4 ? width : (end - clock) / 4;
			width = width < SHORT_WINDOW ? SHORT_WINDOW : width;
			continue;
		}
		if (out->writer || start == &replay->checkpoints[0].session)
			break;
		goal.clock = end = clock;
		width *= WINDOW_GROWTH;
		if (crowded && crowded < end && width > (end - crowded) / 4)
			width = (end - crowded) / 4 < SHORT_WINDOW ? SHORT_WINDOW
								   : (end - crowded) / 4;
	}
	return err;
}

struct trail_error *watch_find_last(struct trail_replay *replay, struct watched watched,
				    struct moment before, struct watch_hit *out)
{
	for (size_t depth = 0; depth < REPLAY_FORKS_DEEP_MAX; depth++) {
		struct trail_error *err = find_last_in_image(replay, watched, before, out);
		if (err || out->writer || !before.image->fork.stream)
			return err;
		err = moment_at(replay, before.image->fork, true, &before);
		if (err)
			return err;
	}
	return replay_too_deep();
}

struct trail_error *watch_find_all(struct trail_replay *replay, struct watched watched,
				   struct moment before, watch_visitor *visit, void *context)
{
	struct moment line[REPLAY_FORKS_DEEP_MAX] = {before};
	size_t count = 1;
	struct trail_error *err = NULL;
	while (!err && before.image->fork.stream) {
		if (count == REPLAY_FORKS_DEEP_MAX)
			return replay_too_deep();
		err = moment_at(replay, before.image->fork, true, &before);
		line[count++] = before;
	}
	while (!err && count-- > 0) {
		struct goal beginning = GOAL_NONE;
		enum arrival arrival;
		beginning.clock = 0;
		struct watch_pass pass = {watched, UINT64_MAX, visit, .context = context};
		err = replay_go(replay, line[count].image, beginning, &arrival);
		if (!err)
			err = watch_pass_run(&replay->replayer, &replay->checkpoints[0].session,
					     line[count].goal, &pass);
	}
	return err;
}
