/* The inside of a replay: seeking, by way of checkpoints. */
#ifndef REPLAY_REPLAY_H
#define REPLAY_REPLAY_H

#include "replay/session.h"

#define CHECKPOINTS_MAX 400
#define REPLAY_FORKS_DEEP_MAX 500

struct checkpoint {
	struct session session;
	uint64_t bytes; /* that it does not share with the one before, at most */
};

struct trail_replay {
	struct replayer replayer;
	struct session now; /* of the same image as the checkpoints */
	struct checkpoint
		checkpoints[CHECKPOINTS_MAX]; /* in order; the first is the image's start */
	size_t checkpoint_count;
	uint64_t spacing;      /* the CPU time that replay should take from one to the next */
	uint64_t stride;       /* the work between two readings of that time */
	uint64_t timed_time;   /* that the machine of `now` had used at the last one */
	struct session nearby; /* a little before the last long seek's end, for steps back */
	/* While the caller sets this, a seek also leaves `closest`, a moment before its end. */
	bool expects_steps_back;
	struct session closest;
	bool seeks_seldom; /* while this is set, checkpoints that cost much are spaced further */
	struct trail_registers registers;
	struct trail_verdict verdict;
	char why_without_state[256];
	struct agent_experiment *experiment; /* mapped; or NULL */
	size_t experiment_size;
};

/* The image that holds the position, or an error that says why none does. */
struct trail_error *replay_image_at(struct trail_replay *replay, struct trail_position position,
				    const struct replay_image **out);

NEVER_NULL struct trail_error *replay_too_deep(void);
NEVER_NULL struct trail_error *replay_nowhere(void);

/* Brings `now` to the goal in that image. Its `work` must be unset. */
struct trail_error *replay_go(struct trail_replay *replay, const struct replay_image *image,
			      struct goal goal, enum arrival *out);

/* The first checkpoint is then that image's. */
struct trail_error *replay_go_to_start(struct trail_replay *replay,
				       const struct replay_image *image);

/* Takes a later opening of the same, growing trail in place of its own, which may then be closed.
 * It keeps its checkpoints, and is nowhere until the next seek. Its old images are gone. */
struct trail_error *replay_grow(struct trail_replay *replay, const struct trail *longer);

#endif
