/* What a stream hands to the store at one time. */
#ifndef RECORD_STRETCH_H
#define RECORD_STRETCH_H

#include "trail/writer.h"

/* A stretch of one stream: its flow, which may be empty, and the events up to the end of that. */
struct stretch {
	struct writer_flow where;
	struct flow_payload flow;
	const struct trail_event *events;
	size_t event_count;
	struct time_payload times;	   /* may lag a little behind the flow */
	const struct state_payload *state; /* or NULL */
};

struct trail_error *stretch_write(const struct stretch *stretch, struct trail_writer *writer);
uint64_t stretch_gaps(const struct stretch *stretch);

#endif
