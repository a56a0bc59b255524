/* The target for a trail with state. It shows one process at a time. */
#ifndef GDB_REPLAY_TARGET_H
#define GDB_REPLAY_TARGET_H

#include "gdb/target.h"

/* Borrows the trail and its symbols. Nothing is replayed until something is asked of it. */
struct trail_error *replay_target_create(const struct trail *trail, struct symbols *symbols,
					 struct target_start start, struct target **out);

/* For a trail that is still being recorded. The first takes a later opening in place of its own,
 * which may then be closed. Nothing else may be asked until the second has put it after the last
 * instruction of any thread, in the program where that stream ends. */
struct trail_error *replay_target_grow(struct target *target, const struct trail *longer,
				       struct symbols *symbols);
struct trail_error *replay_target_go_to_end(struct target *target, struct trail_position last);

/* Replays up to there now. After Ctrl-C it fails with TRAIL_ERROR_CANCELLED. */
struct trail_error *replay_target_catch_up(struct target *target, struct gdb_client *client);

#endif
