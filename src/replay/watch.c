#include "replay/watch.h"

#include <inttypes.h>

#include "replay/scout.h"
#include "replay/watch_pass.h"
#include "replay/windows.h"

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
	struct trail_replay *replay;
	struct watched watched;
	struct scout *scout;
	struct watch_hit *hit;
};

static struct trail_error *keep_hit(void *context, const struct watch_hit *hit)
{
	const struct last_hit *last = context;
	watch_hit_copy(last->hit, hit, last->watched.size);
	return NULL;
}

static struct trail_error *search_window(void *context, const struct session *start,
					 struct goal goal, uint64_t notes_max,
					 struct pass_outcome *out)
{
	struct last_hit *last = context;
	struct watch_pass pass = {last->watched, notes_max, keep_hit, .context = last};
	last->hit->writer = WRITER_NONE;
	return watch_pass_run(&last->replay->replayer, start, goal, &pass, out);
}

static uint64_t limit_window(void *context, uint64_t clear_from)
{
	return scout_approach(((struct last_hit *)context)->scout, clear_from);
}

static struct trail_error *find_last_in_image(struct trail_replay *replay, struct watched watched,
					      struct moment before, struct watch_hit *out)
{
	struct last_hit last = {replay, watched, scout_start(replay, watched, before), out};
	struct windows windows = {before.image,	 before.goal,  0,
				  search_window, limit_window, .context = &last};
	replay->seeks_seldom = true;
	struct trail_error *err = moment_go(replay, before);
	replay->seeks_seldom = false;
	err = err ? err : windows_search(replay, &windows);
	if (!scout_finish(last.scout, out))
		return err;
	trail_error_destroy(err);
	return NULL;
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
		struct watch_pass pass = {watched, UINT64_MAX, visit, .context = context};
		struct pass_outcome outcome;
		err = replay_go_to_start(replay, line[count].image);
		if (!err)
			err = watch_pass_run(&replay->replayer, &replay->checkpoints[0].session,
					     line[count].goal, &pass, &outcome);
	}
	return err;
}
