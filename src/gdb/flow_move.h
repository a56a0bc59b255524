/* A search through flow, with allowances for what GDB expects of some ISAs. */
#ifndef GDB_FLOW_MOVE_H
#define GDB_FLOW_MOVE_H

#include <backtrail/cursor.h>

#include "gdb/flow_image.h"

struct flow_mover {
	const struct trail *trail;
	enum trail_isa isa;
	struct flow_search *search;
	struct flow_image *image;
	struct trail_cursor **cursor; /* as for flow_walk_seek() */
};

/* Where the thread would stop. It leaves the thread alone. */
struct trail_error *flow_move(const struct flow_mover *mover, const struct flow_thread *thread,
			      const struct resumption *how, struct gdb_client *client,
			      struct flow_arrival *out);

#endif
