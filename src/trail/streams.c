/* Working out each stream's extent and facts from its chunks' headers and its landmarks. */
#include <stdlib.h>

#include "base/array.h"
#include "trail/search.h"
#include "trail/thread_view.h"

static uint64_t larger(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

static uint64_t smaller(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static bool list_flow(struct trail *trail, struct stream *stream)
{
	struct trail_stream *facts = &stream->facts;
	struct entry_range flow = catalog_find(trail, CHUNK_FLOW, facts->id);
	stream->chunks = reader_allocate(trail, flow.count, sizeof(*stream->chunks));
	if (!stream->chunks)
		return false;

	stream->chunk_count = flow.count;
	for (size_t i = 0; i < flow.count; i++) {
		const struct chunk *chunk = &flow.entries[i].chunk;
		stream->chunks[i] = (struct flow_chunk){
			.first = {facts->id, chunk->first},
			.instructions = chunk->count,
			.space = chunk->link,
			.passages = chunk->passages,
			.start_time = chunk->low,
			.end_time = chunk->high,
			.stored = chunk,
		};
		facts->instructions += chunk->count;
		facts->gaps += chunk->passages;
		facts->passages += chunk->passages;
		facts->first = smaller(facts->first, chunk->first);
		facts->end = larger(facts->end, chunk->first + chunk->count);
		facts->start_time = smaller(facts->start_time, chunk->low);
		facts->end_time = larger(facts->end_time, chunk->high);
	}
	return true;
}

/* The time at the last edge of a flow chunk that is not after the position. */
static uint64_t time_at(const struct stream *stream, uint64_t index)
{
	size_t before = COUNT_LEADING(stream->chunk_count, stream->chunks[i].first.index <= index);
	if (before == 0)
		return stream->chunk_count ? stream->chunks[0].start_time : 0;
	const struct flow_chunk *chunk = &stream->chunks[before - 1];
	return index - chunk->first.index < chunk->instructions ? chunk->start_time
								: chunk->end_time;
}

static void add_loss(const struct stream *stream, uint64_t index, const char *text,
		     struct bytes_out *losses)
{
	struct trail_event gap = {
		.kind = TRAIL_EVENT_GAP,
		.position = {stream->facts.id, index},
		.time = time_at(stream, index),
		.text = text,
		.gap.reason = TRAIL_GAP_LOST,
	};
	put_bytes(losses, &gap, sizeof(gap));
}

static int compare_losses(const void *left, const void *right)
{
	uint64_t a = ((const struct trail_event *)left)->position.index;
	uint64_t b = ((const struct trail_event *)right)->position.index;
	return COMPARE(a, b);
}

/* Finds the holes in the numbering of instructions and of events. */
static bool list_losses(struct trail *trail, struct stream *stream)
{
	AUTO_BYTES struct bytes_out losses = {0};
	uint64_t reached = stream->facts.first;
	for (size_t i = 0; i <= stream->chunk_count; i++) {
		const struct flow_chunk *chunk =
			i < stream->chunk_count ? &stream->chunks[i] : NULL;
		if (reached < (chunk ? chunk->first.index : stream->facts.end))
			add_loss(stream, reached, "the file lacks the instructions from here",
				 &losses);
		if (chunk)
			reached = chunk->first.index + chunk->instructions;
	}

	reached = 0;
	for (size_t i = 0; i < stream->pages.count; i++) {
		const struct chunk *page = &stream->pages.entries[i].chunk;
		/* An undamaged stream that lacks its first events had its beginning dropped. */
		if (reached < page->first && (i > 0 || trail->info.damaged))
			add_loss(stream, page->low, "the file lacks events before this", &losses);
		reached = page->first + page->count;
	}
	if (losses.size == 0)
		return !losses.failed;

	stream->loss_count = losses.size / sizeof(struct trail_event);
	qsort(losses.data, stream->loss_count, sizeof(struct trail_event), compare_losses);
	stream->losses = reader_copy(trail, losses.data, losses.size);
	return stream->losses && !losses.failed;
}

void stream_add_landmark(struct stream *stream, const struct trail_event *event)
{
	struct trail_stream *facts = &stream->facts;
	stream->landmarks[facts->landmark_count++] = event;
	facts->start_time = smaller(facts->start_time, event->time);
	facts->end_time = larger(facts->end_time, event->time);

	switch (event->kind) {
	case TRAIL_EVENT_START:
		facts->origin = event->start.origin;
		facts->parent = event->start.parent;
		facts->parent_pid = event->start.parent_pid;
		break;
	case TRAIL_EVENT_CONTEXT:
		/* A CPU that goes idle is still known by its latest task. */
		if (!event->context.pid && !event->context.tid && !*event->text)
			break;
		facts->pid = event->context.pid;
		facts->tid = event->context.tid;
		facts->name = event->text;
		break;
	case TRAIL_EVENT_EXEC:
		facts->program = event->text;
		break;
	case TRAIL_EVENT_EXIT:
		facts->exit = event;
		break;
	case TRAIL_EVENT_SIGNAL:
		facts->fatal_signal = event;
		break;
	default:
		facts->gaps++;
	}
}

/* A loss comes after the file's own events at its position, as it does for an iterator. */
static bool list_landmarks(struct trail *trail, struct stream *stream)
{
	size_t count = stream->loss_count;
	for (size_t i = 0; i < stream->pages.count; i++)
		count += stream->pages.entries[i].landmark_count;
	stream->landmarks = reader_allocate(trail, count, sizeof(const struct trail_event *));
	if (!stream->landmarks)
		return false;

	const struct trail_event *all = (const void *)trail->landmarks.data;
	size_t loss = 0;
	for (size_t i = 0; i < stream->pages.count; i++) {
		const struct entry *page = &stream->pages.entries[i];
		for (uint32_t j = 0; j < page->landmark_count; j++) {
			const struct trail_event *event = &all[page->first_landmark + j];
			while (loss < stream->loss_count &&
			       stream->losses[loss].position.index < event->position.index)
				stream_add_landmark(stream, &stream->losses[loss++]);
			stream_add_landmark(stream, event);
		}
	}
	while (loss < stream->loss_count)
		stream_add_landmark(stream, &stream->losses[loss++]);
	return true;
}

static bool stream_assemble(struct trail *trail, uint32_t id, struct stream *stream)
{
	struct trail_stream *facts = &stream->facts;
	*facts = (struct trail_stream){
		.id = id, .name = "", .program = "", .first = UINT64_MAX, .start_time = UINT64_MAX};
	stream->pages = catalog_find(trail, CHUNK_EVENTS, id);
	if (stream->pages.count) {
		facts->first = stream->pages.entries[0].chunk.low;
		facts->end = stream->pages.entries[stream->pages.count - 1].chunk.high;
	}
	for (size_t i = 0; i < stream->pages.count; i++) {
		facts->gaps += stream->pages.entries[i].chunk.gaps;
		facts->passages += stream->pages.entries[i].chunk.passages;
	}
	if (!list_flow(trail, stream) || !list_losses(trail, stream) ||
	    !list_landmarks(trail, stream))
		return false;

	facts->start_time = smaller(facts->start_time, facts->end_time);
	trail->info.instructions += facts->instructions;
	trail->info.gaps += facts->gaps;
	trail->has_passages |= facts->passages != 0;
	trail->info.duration = larger(trail->info.duration, facts->end_time);
	return true;
}

/* The lowest id above `after` that has flow or events, or 0. */
static uint32_t next_stream(const struct entry_range both[2], uint32_t after)
{
	uint32_t next = 0;
	for (const struct entry_range *range = both; range < both + 2; range++) {
		size_t at = COUNT_LEADING(range->count, range->entries[i].chunk.owner <= after);
		if (at < range->count && (next == 0 || range->entries[at].chunk.owner < next))
			next = range->entries[at].chunk.owner;
	}
	return next;
}

/* Any thread of the process may be the one that ends it. The earliest wins, as pids are reused. */
static const struct trail_event *first_process_exit(const struct trail *trail)
{
	/* If the file lost the first process, a child's end must not pass for the program's. Nor
	 * must that of whatever a CPU happened to run first. */
	const struct trail_stream *first = trail_thread_at(trail, 0);
	if (!first || (trail_has_cpus(trail) && first->origin != TRAIL_ORIGIN_LAUNCH) ||
	    (!trail->info.complete &&
	     (first->origin == TRAIL_ORIGIN_FORK || first->origin == TRAIL_ORIGIN_UNKNOWN)))
		return NULL;

	const struct trail_event *earliest = NULL;
	const struct trail_stream *stream;
	for (size_t i = 0; (stream = trail_thread_at(trail, i)); i++) {
		const struct trail_event *exit = stream->exit;
		if (exit && exit->exit.process && stream->pid == first->pid &&
		    (!earliest || exit->time < earliest->time))
			earliest = exit;
	}
	return earliest;
}

struct trail_error *streams_assemble(struct trail *trail)
{
	const struct entry_range both[2] = {catalog_of_type(trail, CHUNK_FLOW),
					    catalog_of_type(trail, CHUNK_EVENTS)};
	trail->owned_for_good = trail->owned.size;
	size_t count = 0;
	for (uint32_t id = next_stream(both, 0); id; id = next_stream(both, id))
		count++;
	trail->streams = reader_allocate(trail, count, sizeof(*trail->streams));
	if (!trail->streams)
		return error_no_memory();

	for (uint32_t id = next_stream(both, 0); id; id = next_stream(both, id))
		if (!stream_assemble(trail, id, &trail->streams[trail->stream_count++]))
			return error_no_memory();
	struct entry_range samples = catalog_of_type(trail, CHUNK_SAMPLES);
	for (size_t i = 0; i < samples.count; i++)
		trail->info.duration = larger(trail->info.duration, samples.entries[i].chunk.high);
	struct trail_error *err = trail_has_cpus(trail) ? threads_assemble(trail) : NULL;
	trail->info.exit = err ? NULL : first_process_exit(trail);
	return err;
}
