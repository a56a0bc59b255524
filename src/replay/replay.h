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
	uint64_t interval;   /* of work between them */
	uint64_t spacing;    /* the CPU time that this should take */
	uint64_t timed_work; /* of `now`, when its CPU time was last read */
	uint64_t timed_time;
	struct session nearby; /* a little before the last long seek's end, for steps back */
	struct trail_registers registers;
	struct trail_verdict verdict;
	char why_without_state[256];
};

/* The image that holds the position, or an error that says why none does. */
struct trail_error *replay_image_at(struct trail_replay *replay, struct trail_position position,
				    const struct replay_image **out);

NEVER_NULL struct trail_error *replay_too_deep(void);

/* Brings `now` to the goal in that image. Its `work` must be unset. */
struct trail_error *replay_go(struct trail_replay *replay, const struct replay_image *image,
			      struct goal goal, enum arrival *out);

#endif
