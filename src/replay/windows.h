/* Searching backwards, in windows that are replayed forwards. They start at the end, and grow. So
 * the cost is in proportion to how long ago the hit was, and a hot address is never watched for
 * long. */
#ifndef REPLAY_WINDOWS_H
#define REPLAY_WINDOWS_H

#include "replay/notes.h"
#include "replay/replay.h"

struct windows {
	const struct replay_image *image;
	struct goal goal; /* the replay must be there */
	uint64_t floor;	  /* the clock before which nothing matters */

	/* Replays one, and keeps its last hit. */
	struct trail_error *(*search)(void *context, const struct session *start, struct goal goal,
				      uint64_t notes_max, struct pass_outcome *out);
	/* May be NULL. Told that there is no hit after a clock; gives the widest next window. */
	uint64_t (*limit)(void *context, uint64_t clear_from);
	void *context;

	uint64_t clear_from; /* set even after a failure */
};

/* Stops after the first window that has a hit. Leaves the replay anywhere. */
struct trail_error *windows_search(struct trail_replay *replay, struct windows *windows);

#endif
