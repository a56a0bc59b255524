/* The target for a program that runs while it is recorded. At the present it is the program itself.
 * In the past it is a replay of the growing trail or, where there is no state, the flow. */
#ifndef GDB_LIVE_TARGET_H
#define GDB_LIVE_TARGET_H

#include "gdb/target.h"
#include "record/debuggee.h"

/* Leaves the program before its first instruction: see debuggee_start(). */
struct trail_error *live_target_create(const struct debuggee_options *options, struct target **out,
				       int *status);

/* In place of `destroy`. It kills the program, unless that has ended or GDB has detached, and waits
 * until the trail is complete. */
struct trail_error *live_target_finish(struct target *target, struct record_outcome *out);

#endif
