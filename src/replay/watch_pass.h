/* One stretch of a replay with a watch set: turns the machine's candidates into exact hits. */
#ifndef REPLAY_WATCH_PASS_H
#define REPLAY_WATCH_PASS_H

#include "replay/watch.h"

struct watch_pass {
	struct watched watched;
	uint64_t candidates_max;
	watch_visitor *visit;
	void *context;

	bool had_too_many; /* so it stopped early, and some hits were left out */
	uint64_t clock;	   /* where it stopped */
};

/* Runs a copy of the session to the goal. */
struct trail_error *watch_pass_run(struct replayer *replayer, const struct session *start,
				   struct goal goal, struct watch_pass *pass);

#endif
