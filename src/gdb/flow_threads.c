#include "gdb/flow_threads.h"

#include "base/array.h"
#include "base/cleanup.h"
#include "gdb/flow_walk.h"
#include "trail/threads.h"

/* Above every real one, for a thread whose own is unknown or was used before. */
#define MADE_UP_TIDS (1u << 22)

/* The execs that began and ended a program's run. Either may be NULL. */
struct era {
	const struct trail_event *start;
	const struct trail_event *end;
};

/* Only an exec with instructions on both sides divides a history. */
static bool replaces_program(const struct trail_stream *stream, const struct trail_event *event)
{
	return event->kind == TRAIL_EVENT_EXEC && !event->exec.restated &&
	       event->position.index > stream->first && event->position.index < stream->end;
}

static void note_exec(struct era *era, const struct trail_event *exec, bool is_before)
{
	if (is_before && (!era->start || exec->time >= era->start->time))
		era->start = exec;
	if (!is_before && (!era->end || exec->time < era->end->time))
		era->end = exec;
}

static struct era find_era(const struct trail *trail, const struct trail_stream *own,
			   uint64_t index)
{
	struct era era = {0};
	const struct trail_stream *stream;
	for (size_t i = 0; (stream = trail_thread_at(trail, i)); i++) {
		const struct trail_event *event;
		for (size_t j = 0;
		     stream->pid == own->pid && (event = trail_landmark_at(stream, j)); j++) {
			if (replaces_program(stream, event))
				note_exec(&era, event,
					  stream == own ? event->position.index <= index
							: event->time <= own->start_time);
		}
	}
	return era;
}

static bool made(const struct trail_stream *stream, const struct trail_event *exec)
{
	return exec && exec->position.stream == stream->id;
}

static bool lives_in(const struct trail_stream *stream, struct era era)
{
	return made(stream, era.start) || made(stream, era.end) ||
	       ((!era.start || stream->start_time >= era.start->time) &&
		(!era.end || stream->start_time < era.end->time));
}

/* False if it has no instruction there. */
static bool find_span(const struct trail_stream *stream, struct era era, struct flow_span *out)
{
	uint64_t first = made(stream, era.start) ? era.start->position.index : stream->first;
	uint64_t end = made(stream, era.end) ? era.end->position.index : stream->end;
	const struct trail_event *fatal = stream->fatal_signal;
	bool crashes =
		flow_is_placed_signal(fatal) && fatal->position.index == end && end == stream->end;
	*out = (struct flow_span){stream->id, first, {end - !crashes, .at_signal = crashes}};
	return first < end && stream->instructions > 0;
}

bool flow_span_at(const struct trail *trail, struct trail_position at, struct flow_span *out)
{
	const struct trail_stream *stream = trail_stream_find(trail, at.stream);
	return stream && find_span(stream, find_era(trail, stream, at.index), out);
}

static int compare_ids(const void *left, const void *right)
{
	const struct flow_thread *a = *(struct flow_thread *const *)left;
	const struct flow_thread *b = *(struct flow_thread *const *)right;
	return a->id.tid != b->id.tid ? COMPARE(a->id.tid, b->id.tid) : COMPARE(a, b);
}

static bool make_ids_distinct(struct flow_threads *threads)
{
	AUTO_FREE struct flow_thread **sorted =
		calloc(threads->count + 1, sizeof(struct flow_thread *));
	if (!sorted)
		return false;
	for (size_t i = 0; i < threads->count; i++)
		sorted[i] = &threads->items[i];
	qsort(sorted, threads->count, sizeof(struct flow_thread *), compare_ids);
	for (size_t i = 0; i < threads->count; i++) {
		struct flow_thread *thread = sorted[i];
		if (!thread->stream->tid ||
		    (i && sorted[i - 1]->stream->tid == thread->stream->tid))
			thread->id.tid = MADE_UP_TIDS + thread->stream->id;
	}
	return true;
}

struct trail_error *flow_threads_find(const struct trail *trail, struct trail_position start,
				      struct flow_threads *out)
{
	struct trail_error *err = trail_position_check(trail, start);
	if (err)
		return err;
	const struct trail_stream *own = trail_stream_find(trail, start.stream);
	struct era era = find_era(trail, own, start.index);
	AUTO_FREE struct flow_thread *items = calloc(trail_thread_count(trail) + 1, sizeof(*items));
	if (!items)
		return error_no_memory();

	struct flow_threads threads = {items, 0};
	const struct trail_stream *stream;
	for (size_t i = 0; (stream = trail_thread_at(trail, i)); i++) {
		struct flow_span span;
		if (stream->pid == own->pid && (stream == own || lives_in(stream, era)) &&
		    find_span(stream, era, &span))
			items[threads.count++] = (struct flow_thread){
				{own->pid ? own->pid : 1, stream->tid}, stream, span, span.last};
	}
	if (!flow_thread_by_stream(&threads, start.stream))
		return error_new(
			TRAIL_ERROR_RANGE,
			"%s holds no instruction of that thread, so GDB has nowhere to stand",
			trail_info(trail)->path);
	if (!make_ids_distinct(&threads))
		return error_no_memory();
	*out = (struct flow_threads){TAKE(items), threads.count};
	return NULL;
}

struct flow_thread *flow_thread_by_id(const struct flow_threads *threads, struct thread_id id)
{
	for (size_t i = 0; i < threads->count; i++)
		if (thread_id_equal(threads->items[i].id, id))
			return &threads->items[i];
	return NULL;
}

struct flow_thread *flow_thread_by_stream(const struct flow_threads *threads, uint32_t stream)
{
	for (size_t i = 0; i < threads->count; i++)
		if (threads->items[i].stream->id == stream)
			return &threads->items[i];
	return NULL;
}
