/* A stream's latest landmarks at one moment, for when the history before that is gone. */
#ifndef RECORD_RING_PAST_H
#define RECORD_RING_PAST_H

#include "trail/preface.h"

struct ring_past {
	uint32_t ended_pid; /* if the stream ended with its whole process; its id in a table */
	bool has_crashed;
	size_t references;
	size_t size;
	uint8_t events[]; /* encoded */
};

/* Gives `past` with the events' landmarks, with one reference; or NULL if they have none. All
 * these accept a `past` of NULL. */
struct trail_error *ring_past_extend(const struct ring_past *past, const struct trail_event *events,
				     size_t count, struct ring_past **out);

struct trail_error *ring_past_write(const struct ring_past *past, struct trail_position at,
				    uint64_t time, struct trail_writer *writer);

struct ring_past *ring_past_hold(struct ring_past *past);
void ring_past_drop(struct ring_past *past);

#endif
