/* One stretch of a replay with a watch set: turns the machine's candidates into exact hits. */
#ifndef REPLAY_WATCH_PASS_H
#define REPLAY_WATCH_PASS_H

#include "replay/notes.h"
#include "replay/watch.h"

struct watch_pass {
	struct watched watched;
	uint64_t candidates_max;
	watch_visitor *visit;
	bool (*has_enough)(void *context, uint64_t clock); /* may be NULL */
	void *context;
};

/* Runs a copy of the session to the goal. */
struct trail_error *watch_pass_run(struct replayer *replayer, const struct session *start,
				   struct goal goal, const struct watch_pass *pass,
				   struct pass_outcome *out);

/* Leaves out all but the first `size` of the old and new bytes. */
void watch_hit_copy(struct watch_hit *to, const struct watch_hit *from, size_t size);

#endif
