/* Going a little way with no round trip of its own, for callers that stop very often. */
#ifndef REPLAY_SHORT_RUN_H
#define REPLAY_SHORT_RUN_H

#include "replay/session.h"

/* Sets `*has_moved` only if nothing but a few of the running thread's instructions lies between the
 * session and the position, with no entry at either end. The machine runs them when it is next
 * asked for registers or memory. After a failure, end the session. */
struct trail_error *session_run_short(struct replayer *replayer, struct session *session,
				      struct trail_position to, bool *has_moved);

#endif
