/* `record delete`: an earlier end for a history, while the trail itself stays whole. */
#ifndef GDB_HISTORY_LIMIT_H
#define GDB_HISTORY_LIMIT_H

#include "gdb/target.h"

/* Ends the history where the thread stands. With `is_alone` only its own; otherwise every thread's.
 * Until history_limit_lift(), the target does not move past that. */
struct trail_error *history_limit_set(struct target *target, struct thread_id thread,
				      bool is_alone);

/* Each of the rest accepts a target that has no limit. */
void history_limit_lift(struct target *target);

/* The stream's last position: UINT64_MAX if it has no limit, and 0 if it starts after it. */
uint64_t history_limit_of(const struct target *target, uint32_t stream);

bool history_is_limited(const struct target *target);

#endif
