#include "record/stretch.h"

struct trail_error *stretch_write(const struct stretch *stretch, struct trail_writer *writer)
{
	struct trail_error *err = writer_add_flow(writer, &stretch->where, &stretch->flow);
	if (!err)
		err = writer_add_events(writer, stretch->events, stretch->event_count);
	if (!err && stretch->state)
		err = writer_add_state(writer, stretch->where.first.stream, stretch->state);
	return err ? err : writer_add_times(writer, stretch->where.first.stream, &stretch->times);
}

uint64_t stretch_gaps(const struct stretch *stretch)
{
	uint64_t gaps = 0;
	for (size_t i = 0; i < stretch->event_count; i++)
		gaps += stretch->events[i].kind == TRAIL_EVENT_GAP &&
			!stretch->events[i].gap.passage;
	return gaps;
}
