/* A thread's events: those of each of its segments in turn, from an iterator over that CPU. */
#include "base/cleanup.h"
#include "trail/event_codec.h"
#include "trail/search.h"
#include "trail/thread_view.h"

struct thread_events {
	const struct trail *trail;
	const struct stream *thread;
	size_t segment;
	struct trail_events *inner; /* stands between the two marks */
	struct events_mark begin;
	struct events_mark end;
	struct trail_event event;
	struct trail_events *cpus[]; /* one each, so that a migration keeps its chunk decoded */
};

void thread_events_destroy(struct thread_events *events)
{
	if (!events)
		return;
	for (size_t i = 0; i < events->trail->stream_count; i++)
		trail_events_destroy(events->cpus[i]);
	free(events);
}

/* Stands before the context event that starts the segment, or as near as damage allows. */
static struct trail_error *find_start(struct trail_events *inner, const struct cpu_segment *segment,
				      struct events_mark *out)
{
	struct trail_position at = segment->facts.on_cpu;
	struct trail_error *err = trail_events_seek(inner, at, TRAIL_BEFORE_EVENTS);
	*out = events_mark(inner);
	if (err || !segment->facts.context)
		return err;

	/* A CPU's segments lie in one array. */
	const struct cpu_segment *reached = segment - segment->earlier_here - 1;
	while (reached != segment) {
		const struct trail_event *event = NULL;
		*out = events_mark(inner);
		err = events_take(inner, FORWARDS, &event);
		if (err && trail_error_code(err) != TRAIL_ERROR_CORRUPT)
			return err;
		trail_error_destroy(err);
		if (err || !event || event->position.index != at.index)
			break;
		if (event->kind == TRAIL_EVENT_CONTEXT &&
		    (!reached->facts.context ||
		     context_compare_tasks(event, reached->facts.context)))
			reached++;
	}
	return NULL;
}

static struct trail_error *find_end(struct trail_events *inner, const struct cpu_segment *segment,
				    struct events_mark *out)
{
	if (segment->next_on_cpu)
		return find_start(inner, segment->next_on_cpu, out);
	const struct trail_stream *cpu = &segment->cpu->facts;
	struct trail_error *err = trail_events_seek(
		inner, (struct trail_position){cpu->id, cpu->end}, TRAIL_AFTER_EVENTS);
	*out = events_mark(inner);
	return err;
}

/* Stands at the edge of the segment that a move in this direction comes to first. */
static struct trail_error *enter(struct thread_events *events, size_t index,
				 enum direction direction)
{
	const struct cpu_segment *segment = events->thread->segments[index];
	struct trail_events **inner = &events->cpus[segment->cpu - events->trail->streams];
	struct events_mark begin = {0};
	struct events_mark end = {0};
	struct trail_error *err = *inner ? NULL
					 : trail_events_create(events->trail, segment->facts.on_cpu,
							       TRAIL_BEFORE_EVENTS, inner);
	if (!err)
		err = find_start(*inner, segment, &begin);
	if (!err)
		err = find_end(*inner, segment, &end);
	if (err)
		return err;
	events->segment = index;
	events->inner = *inner;
	events->begin = begin;
	events->end = end;
	events_go_to(*inner, direction == FORWARDS ? begin : end);
	return NULL;
}

static bool is_at_edge(const struct thread_events *events, enum direction direction)
{
	struct events_mark here = events_mark(events->inner);
	return direction == FORWARDS ? events_compare_marks(here, events->end) >= 0
				     : events_compare_marks(here, events->begin) <= 0;
}

/* Goes on to a segment that has an event in this direction, if there is one. */
static struct trail_error *approach(struct thread_events *events, enum direction direction,
				    bool *found)
{
	size_t last = direction == FORWARDS ? events->thread->segment_count - 1 : 0;
	struct trail_error *err = NULL;
	while (!err && !(*found = !is_at_edge(events, direction)) && events->segment != last)
		err = enter(events, events->segment + (size_t)direction, direction);
	return err;
}

static struct trail_position translate(const struct thread_events *events, uint64_t index)
{
	return thread_position_of(&events->thread->segments[events->segment]->facts, index);
}

struct trail_error *thread_events_peek(struct thread_events *events, enum direction direction,
				       uint64_t *out)
{
	bool found = false;
	uint64_t index = 0;
	struct trail_error *err = approach(events, direction, &found);
	if (!err && found)
		err = events_peek(events->inner, direction, &index);
	if (!err)
		*out = index ? translate(events, index).index : 0;
	return err;
}

struct trail_error *thread_events_take(struct thread_events *events, enum direction direction,
				       const struct trail_event **out)
{
	bool found = false;
	const struct trail_event *event = NULL;
	struct trail_error *err = approach(events, direction, &found);
	if (!err && found)
		err = events_take(events->inner, direction, &event);
	if (err)
		return err;
	if (event) {
		events->event = *event;
		events->event.position = translate(events, event->position.index);
	}
	*out = event ? &events->event : NULL;
	return NULL;
}

static void stay_inside(struct thread_events *events)
{
	if (is_at_edge(events, FORWARDS))
		events_go_to(events->inner, events->end);
	else if (is_at_edge(events, BACKWARDS))
		events_go_to(events->inner, events->begin);
}

bool thread_events_skip(struct thread_events *events)
{
	if (!trail_events_skip(events->inner))
		return false;
	stay_inside(events);
	return true;
}

struct trail_error *thread_events_seek(struct thread_events **events, const struct trail *trail,
				       struct trail_position at, enum trail_side side)
{
	if (!*events)
		*events = calloc(1, sizeof(**events) +
					    trail->stream_count * sizeof(struct trail_events *));
	if (!*events)
		return error_no_memory();
	const struct stream *thread = reader_stream(trail, at.stream);
	(*events)->trail = trail;
	(*events)->thread = thread;

	/* Several segments may have events at the position: it is the first of them, or the last.
	 */
	size_t index = threads_find_segment(thread, at.index - (side == TRAIL_BEFORE_EVENTS));
	const struct thread_segment *segment = &thread->segments[index]->facts;
	struct trail_position on_cpu = segment->on_cpu;
	on_cpu.index += at.index - segment->in_thread.index;
	struct trail_error *err = enter(*events, index, FORWARDS);
	if (!err && !(err = trail_events_seek((*events)->inner, on_cpu, side)))
		stay_inside(*events);
	return err;
}
