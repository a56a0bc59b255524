/* The target for a trail with state. It shows one process at a time. */
#ifndef GDB_REPLAY_TARGET_H
#define GDB_REPLAY_TARGET_H

#include "gdb/target.h"

/* Borrows the trail and its symbols. Nothing is replayed until something is asked of it. */
struct trail_error *replay_target_create(const struct trail *trail, struct symbols *symbols,
					 struct target_start start, struct target **out);

#endif
