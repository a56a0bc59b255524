/* Replaying every process of a trail against what was recorded. */
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "replay/path_check.h"
#include "replay/replay.h"
#include "trail/search.h"

/* An image that is being replayed. One that began at a fork is above its parent's on a stack. */
struct level {
	struct session session;
	struct path_check *check;
	size_t forked; /* the place in `children`, from 1, of the one that was done last */
};

struct verification {
	struct trail_replay *replay;
	const struct replay_image **children; /* the images that began at a fork, by its position */
	size_t child_count;
	uint64_t *reached; /* for each of `images.threads`: how far it was checked */
	struct level levels[REPLAY_FORKS_DEEP_MAX];
	size_t depth;
	size_t due; /* like `forked`, for the one that the top level has come to */
};

static int compare_positions(struct trail_position a, struct trail_position b)
{
	return a.stream != b.stream ? COMPARE(a.stream, b.stream) : COMPARE(a.index, b.index);
}

static int compare_forks(const void *left, const void *right)
{
	return compare_positions((*(const struct replay_image *const *)left)->fork,
				 (*(const struct replay_image *const *)right)->fork);
}

static struct trail_error *see_step(void *context, const struct session *session,
				    const struct step *step, bool *stops)
{
	struct verification *verification = context;
	struct trail_replay *replay = verification->replay;
	const struct replay_image **children = verification->children;
	struct trail_position here = session_position(session);
	size_t at = COUNT_LEADING(verification->child_count,
				  compare_positions(children[i]->fork, here) < 0);
	*stops = session->schedule.has_just_run && at < verification->child_count &&
		 compare_positions(children[at]->fork, here) == 0 &&
		 verification->levels[verification->depth - 1].forked != at + 1;
	verification->due = at + 1;
	if (!*stops && step->kind == STEP_ENTRY)
		replay->verdict.hashes +=
			step->entry.kind == STATE_RETURN || step->entry.kind == STATE_INTERRUPT;
	if (step->kind == STEP_END && step->entry.kind == STATE_END &&
	    !replay->why_without_state[0])
		snprintf(replay->why_without_state, sizeof(replay->why_without_state), "%.*s",
			 (int)step->entry.data_size, step->entry.data);
	return NULL;
}

static struct trail_error *push(struct verification *verification, const struct replay_image *image)
{
	struct replayer *replayer = &verification->replay->replayer;
	if (verification->depth == REPLAY_FORKS_DEEP_MAX)
		return replay_too_deep();
	struct level *level = &verification->levels[verification->depth];
	const struct level *parent = verification->depth++ ? level - 1 : NULL;
	*level = (struct level){0};
	struct trail_error *err = path_check_create(replayer->trail, parent ? parent->check : NULL,
						    &replayer->machines, &level->check);
	err = err ? err
		  : session_start(replayer, image, parent ? &parent->session : NULL,
				  &level->session);
	return err ? err : ORDER(&replayer->machines, level->session.machine, ORDER_TRACE, 1);
}

static void pop(struct verification *verification)
{
	struct level *level = &verification->levels[--verification->depth];
	session_end(&verification->replay->replayer, &level->session);
	path_check_destroy(level->check);
}

static void note_success(struct verification *verification, const struct schedule *schedule)
{
	struct trail_replay *replay = verification->replay;
	uint64_t *reached = verification->reached +
			    (schedule->image->threads - replay->replayer.images.threads);
	replay->verdict.instructions += schedule->clock;
	for (size_t i = 0; i < schedule->image->thread_count; i++)
		reached[i] = schedule->threads[i].index;
}

static struct trail_error *verify_family(struct verification *verification,
					 const struct replay_image *first)
{
	struct replayer *replayer = &verification->replay->replayer;
	struct trail_error *err = push(verification, first);
	while (!err && verification->depth) {
		struct level *level = &verification->levels[verification->depth - 1];
		enum arrival arrival;
		replayer->machines.read_path = path_check_read;
		replayer->machines.path_context = level->check;
		err = session_advance(replayer, &level->session, GOAL_NONE,
				      &(struct step_watcher){see_step, verification}, &arrival);
		if (!err && arrival == ARRIVED_FOR_WATCHER) {
			level->forked = verification->due;
			err = push(verification, verification->children[level->forked - 1]);
		} else if (!err) {
			note_success(verification, &level->session.schedule);
			pop(verification);
		}
	}
	while (verification->depth)
		pop(verification);
	replayer->machines.read_path = NULL;
	return err;
}

static struct trail_position first_unchecked(const struct verification *verification)
{
	const struct replayer *replayer = &verification->replay->replayer;
	for (size_t i = 0; i < trail_stream_count(replayer->trail); i++) {
		const struct trail_stream *stream = trail_stream_at(replayer->trail, i);
		struct trail_position at = {stream->id, stream->first};
		for (const struct replay_image *image;
		     (image = images_find(&replayer->images, replayer->trail, at, false));) {
			const struct image_thread *thread =
				&image->threads[image_thread_of(image, at.stream)];
			uint64_t reached = verification->reached[thread - replayer->images.threads];
			if (reached <= at.index)
				break;
			at.index = reached;
		}
		if (at.index < stream->end)
			return at;
	}
	return (struct trail_position){0};
}

static struct trail_error *verify_all(struct verification *verification)
{
	struct trail_replay *replay = verification->replay;
	const struct images *images = &replay->replayer.images;
	for (size_t i = 0; i < images->count; i++) {
		if (images->items[i].fork.stream)
			verification->children[verification->child_count++] = &images->items[i];
	}
	qsort(verification->children, verification->child_count,
	      sizeof(const struct replay_image *), compare_forks);
	for (size_t i = 0; i < images->count; i++) {
		struct trail_error *err = images->items[i].fork.stream
						  ? NULL
						  : verify_family(verification, &images->items[i]);
		if (err)
			return err;
	}
	replay->verdict.without_state =
		trail_info(replay->replayer.trail)->instructions - replay->verdict.instructions;
	replay->verdict.first_without_state = first_unchecked(verification);
	return NULL;
}

struct trail_error *trail_replay_verify(struct trail_replay *replay,
					const struct trail_verdict **out)
{
	const struct images *images = &replay->replayer.images;
	size_t thread_count = 1;
	for (size_t i = 0; i < images->count; i++)
		thread_count += images->items[i].thread_count;
	replay->why_without_state[0] = '\0';
	replay->verdict = (struct trail_verdict){.why_without_state = replay->why_without_state};
	*out = &replay->verdict;

	AUTO_FREE struct verification *verification = calloc(1, sizeof(*verification));
	AUTO_FREE const struct replay_image **children =
		calloc(images->count + 1, sizeof(const struct replay_image *));
	AUTO_FREE uint64_t *reached = calloc(thread_count, sizeof(*reached));
	if (!verification || !children || !reached)
		return error_no_memory();
	verification->replay = replay;
	verification->children = children;
	verification->reached = reached;
	struct trail_error *err = verify_all(verification);
	if (err && trail_error_code(err) == TRAIL_ERROR_DIVERGED)
		replay->verdict.divergence = replay->replayer.machines.divergence;
	return err;
}
