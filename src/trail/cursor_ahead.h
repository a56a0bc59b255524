/* Lets a reader take many of a cursor's steps at once, straight from the decoded chunk. */
#ifndef TRAIL_CURSOR_AHEAD_H
#define TRAIL_CURSOR_AHEAD_H

#include <backtrail/cursor.h>

#include "trail/chunks.h"

/* Borrowed until the cursor next moves. */
struct flow_ahead {
	const struct flow_chunk *chunk;
	const struct flow *flow;
	const struct trail_block *const *blocks; /* by run */
	uint32_t step;				 /* the next; it may be one past the last */
	uint64_t position;			 /* where that starts */
	uint64_t limit;				 /* no event comes before it */
};

/* Call it after a move forwards over a run. False if that stopped inside a step. */
bool cursor_look_ahead(const struct trail_cursor *cursor, struct flow_ahead *out);

/* Moves on to `step` and `position`, which the caller has advanced, past no passage and at most to
 * `limit`. */
void cursor_catch_up(struct trail_cursor *cursor, const struct flow_ahead *ahead);

#endif
