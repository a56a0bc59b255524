#include "replay/scout.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "replay/watch_pass.h"

#define INSTRUCTIONS_MIN ((uint64_t)100000000)
#define WINDOW_MIN ((uint64_t)50000000)
/* An address that is written more often than this was most likely written near the end too. */
#define CANDIDATES_MAX 300000

struct scout {
	pthread_t thread;
	struct trail_replay *leader;
	struct trail_replay_options leader_options;
	struct watched watched;
	struct moment before;
	struct watch_hit hit;
	_Atomic uint64_t clock;
	_Atomic uint64_t clear_from;
	atomic_bool has_answer;
	atomic_bool has_ended;
	atomic_bool is_recalled;
};

static bool scout_may_go_on(void *context, uint64_t instructions)
{
	const struct scout *scout = context;
	(void)instructions;
	return !scout->is_recalled;
}

static bool leader_may_go_on(void *context, uint64_t instructions)
{
	const struct scout *scout = context;
	const struct trail_replay_options *options = &scout->leader_options;
	return (!options->progress || options->progress(options->context, instructions)) &&
	       !scout->has_answer;
}

static struct trail_error *keep_hit(void *context, const struct watch_hit *hit)
{
	struct scout *scout = context;
	watch_hit_copy(&scout->hit, hit, scout->watched.size);
	return NULL;
}

static bool has_met_leader(void *context, uint64_t clock)
{
	struct scout *scout = context;
	scout->clock = clock;
	return clock > scout->clear_from;
}

static struct trail_error *explore(struct scout *scout, struct trail_replay *replay)
{
	const struct replay_image *image =
		&replay->replayer.images
			 .items[scout->before.image - scout->leader->replayer.images.items];
	struct watch_pass pass = {scout->watched, CANDIDATES_MAX, keep_hit, has_met_leader, scout};
	struct pass_outcome outcome;
	struct trail_error *err = replay_go_to_start(replay, image);
	if (err)
		return err;
	err = watch_pass_run(&replay->replayer, &replay->checkpoints[0].session, scout->before.goal,
			     &pass, &outcome);
	/* If it fell short of a position, the leader must say why. */
	scout->has_answer =
		!err && !outcome.had_too_many &&
		(outcome.arrival != ARRIVED_AT_END || !scout->before.goal.position.stream);
	return err;
}

/* The leader meets any failure too, and reports it. */
static void *run_scout(void *context)
{
	struct scout *scout = context;
	struct trail_replay_options options = {sizeof(options), .progress = scout_may_go_on,
					       .context = scout};
	struct trail_replay *replay = NULL;
	struct trail_error *err =
		trail_replay_create(scout->leader->replayer.trail, &options, &replay);
	trail_error_destroy(replay ? explore(scout, replay) : err);
	scout->has_ended = true;
	trail_replay_destroy(replay);
	return NULL;
}

/* Whether the way to the moment is long, and new. */
static bool would_help(const struct trail_replay *replay, struct moment before)
{
	const struct replay_image *image = before.image;
	struct trail_position goal = before.goal.position;
	uint64_t instructions = 0;
	cpu_set_t cores;
	for (const struct image_thread *thread = image->threads;
	     thread < image->threads + image->thread_count; thread++)
		instructions +=
			(thread->stream == goal.stream ? goal.index : thread->last) - thread->first;
	return instructions >= INSTRUCTIONS_MIN &&
	       (replay->checkpoint_count < 2 ||
		replay->checkpoints[0].session.schedule.image != image) &&
	       sched_getaffinity(0, sizeof(cores), &cores) == 0 && CPU_COUNT(&cores) > 1;
}

struct scout *scout_start(struct trail_replay *replay, struct watched watched, struct moment before)
{
	struct trail_replay_options *options = &replay->replayer.options;
	struct scout *scout = would_help(replay, before) ? calloc(1, sizeof(*scout)) : NULL;
	if (!scout)
		return NULL;
	scout->leader = replay;
	scout->leader_options = *options;
	scout->watched = watched;
	scout->before = before;
	scout->clear_from = UINT64_MAX;
	if (pthread_create(&scout->thread, NULL, run_scout, scout) != 0) {
		free(scout);
		return NULL;
	}
	options->progress = leader_may_go_on;
	options->context = scout;
	return scout;
}

uint64_t scout_approach(struct scout *scout, uint64_t clear_from)
{
	if (!scout || scout->has_ended)
		return UINT64_MAX;
	uint64_t clock = scout->clock;
	scout->clear_from = clear_from;
	return clock + 2 * WINDOW_MIN < clear_from ? (clear_from - clock) / 2 : WINDOW_MIN;
}

bool scout_finish(struct scout *scout, struct watch_hit *out)
{
	if (!scout)
		return false;
	bool has_answer = scout->has_answer;
	scout->is_recalled = true;
	pthread_join(scout->thread, NULL);
	scout->leader->replayer.options = scout->leader_options;
	if (has_answer)
		watch_hit_copy(out, &scout->hit, scout->watched.size);
	free(scout);
	return has_answer;
}
