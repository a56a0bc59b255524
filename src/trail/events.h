/* The event iterator's moves, one item at a time, for the cursor to interleave with flow. */
#ifndef TRAIL_EVENTS_H
#define TRAIL_EVENTS_H

#include <backtrail/cursor.h>

enum direction {
	BACKWARDS = -1,
	NOWHERE,
	FORWARDS,
};

/* The position of the item that is next in that direction, or 0 at the edge. It does not read a
 * chunk that it stands outside of, so damage is met no sooner than it must be. */
struct trail_error *events_peek(struct trail_events *events, enum direction direction,
				uint64_t *out);

/* Passes over that item, which may be of the kind EVENT_UNKNOWN. Gives NULL at the edge. */
struct trail_error *events_take(struct trail_events *events, enum direction direction,
				const struct trail_event **out);

#endif
