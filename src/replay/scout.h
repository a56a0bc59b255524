/* A second replay, on another core, that watches an image from its start while the first is still
 * on its way to the end, and then searching back. They stop where they meet. */
#ifndef REPLAY_SCOUT_H
#define REPLAY_SCOUT_H

#include "replay/watch.h"

struct scout;

/* NULL if it would not help, or can't start. Until scout_finish(), the replay's work is cancelled
 * once the scout has the answer. */
struct scout *scout_start(struct trail_replay *replay, struct watched watched,
			  struct moment before);

/* Tells it that there is no hit after the clock. Returns half of what lies between them. */
uint64_t scout_approach(struct scout *scout, uint64_t clear_from);

/* Accepts NULL. Returns whether it had the answer, and then sets `*out`. */
bool scout_finish(struct scout *scout, struct watch_hit *out);

#endif
