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

/* Where an iterator stands in a stream that is stored. */
struct events_mark {
	size_t page;
	size_t offset;
	size_t loss;
};

struct events_mark events_mark(const struct trail_events *events);

/* The mark must be of the stream that it is in. */
void events_go_to(struct trail_events *events, struct events_mark mark);

int events_compare_marks(struct events_mark a, struct events_mark b);

#endif
