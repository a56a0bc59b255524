/* Opening a trail for GDB: as a replay if it has state, and otherwise as flow. */
#ifndef GDB_TRAIL_TARGET_H
#define GDB_TRAIL_TARGET_H

#include "gdb/target.h"

struct trail_target {
	struct trail *trail;
	struct symbols *symbols;
	struct target *target;
};

/* With `flow_only`, state is ignored. `notice` may be NULL. */
struct trail_error *trail_target_open(const char *path, struct target_start start, bool flow_only,
				      gdb_notice_fn *notice, struct trail_target *out);

/* Accepts a zeroed one, and leaves one. */
void trail_target_close(struct trail_target *opened);

#endif
