/* Lists of events, as event chunks and the index store them. */
#ifndef TRAIL_EVENT_CODEC_H
#define TRAIL_EVENT_CODEC_H

#include <backtrail/event.h>

#include "trail/bytes.h"

/* What a reader holds of a trail's landmarks: each struct, with its text and registers. */
#define LANDMARK_BYTES_MAX (192u << 20)

#define EVENT_TEXT_MAX 65535u

/* What a list's next event is stored relative to. Positions and times start from 0. */
struct event_base {
	struct trail_position position;
	uint64_t time;
};

/* The kind that a decoded event has when it comes from a later release. */
#define EVENT_UNKNOWN ((enum trail_event_kind)0)

#define EVENT_KIND_LAST TRAIL_EVENT_ACCESS

/* Orders context events by whose they are: 0 for the same thread. */
int context_compare_tasks(const struct trail_event *a, const struct trail_event *b);

/* Whether it is of a kind that can be one. */
bool event_is_landmark(const struct trail_event *event);

/* Of the kind that --start and --stop make. */
static inline bool event_is_filtered_gap(const struct trail_event *event)
{
	return event->kind == TRAIL_EVENT_GAP && event->gap.reason == TRAIL_GAP_FILTERED &&
	       !event->gap.passage;
}

/* There may be millions of those, so of each chunk's only so many are landmarks, and the last. */
#define LANDMARK_FILTERED_GAPS 10

struct landmark_choice {
	uint32_t filtered_gaps; /* in the whole chunk */
	uint32_t seen;
	struct trail_event context; /* the latest; its text is borrowed from the chunk */
};

/* For a list that is encoded. */
struct landmark_choice landmark_choice_for(struct bytes_in events);

/* Whether the chunk's next event is a landmark. */
bool landmark_choose(struct landmark_choice *choice, const struct trail_event *event);

void event_encode(struct bytes_out *out, struct event_base *base, const struct trail_event *event);

/* The event borrows its text from `in`, and a signal's registers from `registers`. */
void event_decode(struct bytes_in *in, struct event_base *base, struct trail_event *event,
		  uint64_t registers[TRAIL_REGISTERS_MAX]);

static inline uint32_t event_register_count(const struct trail_event *event)
{
	return event->kind == TRAIL_EVENT_SIGNAL ? event->signal.register_count : 0;
}

#endif
