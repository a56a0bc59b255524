/* Lists of events, as event chunks and the index store them. */
#ifndef TRAIL_EVENT_CODEC_H
#define TRAIL_EVENT_CODEC_H

#include <backtrail/event.h>

#include "trail/bytes.h"

#define EVENT_TEXT_MAX 65535u

/* What a list's next event is stored relative to. Positions and times start from 0. */
struct event_base {
	struct trail_position position;
	uint64_t time;
};

/* The kind that a decoded event has when it comes from a later release. */
#define EVENT_UNKNOWN ((enum trail_event_kind)0)

bool event_is_landmark(const struct trail_event *event);

void event_encode(struct bytes_out *out, struct event_base *base, const struct trail_event *event);

/* The event borrows its text from `in`, and a signal's registers from `registers`. */
void event_decode(struct bytes_in *in, struct event_base *base, struct trail_event *event,
		  uint64_t registers[TRAIL_REGISTERS_MAX]);

static inline uint32_t event_register_count(const struct trail_event *event)
{
	return event->kind == TRAIL_EVENT_SIGNAL ? event->signal.register_count : 0;
}

#endif
