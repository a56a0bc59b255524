#include "export/cut.h"

#include <backtrail/cursor.h>

#include "base/cleanup.h"
#include "export/cut_flow.h"
#include "export/cut_frames.h"
#include "export/cut_samples.h"
#include "trail/event_codec.h"
#include "trail/preface.h"
#include "trail/search.h"
#include "trail/threads.h"

#define BATCH_EVENTS 4096u
#define BATCH_BYTES (1u << 20)

struct cut {
	struct export_job *job;
	struct trail_writer *writer;
	struct cut_code *code;
	struct cut_flow *flow;

	/* Events that wait to be written, encoded, since the iterator only lends them. */
	struct bytes_out batch;
	struct event_base base;
	size_t count;
	struct trail_event events[BATCH_EVENTS];
	uint64_t registers[BATCH_EVENTS][TRAIL_REGISTERS_MAX];
};

static struct trail_error *write_batch(struct cut *cut, uint32_t stream)
{
	if (cut->batch.failed)
		return error_no_memory();
	struct bytes_in in = {cut->batch.data, cut->batch.size, false};
	struct event_base base = {.position.stream = stream};
	size_t count = cut->count;
	for (size_t i = 0; i < count; i++)
		event_decode(&in, &base, &cut->events[i], cut->registers[i]);
	cut->batch.size = cut->count = 0;
	cut->base = (struct event_base){0};
	return writer_add_events(cut->writer, cut->events, count);
}

static struct trail_error *add_event(struct cut *cut, const struct trail_event *event)
{
	if (event->kind == TRAIL_EVENT_MAP || event->kind == TRAIL_EVENT_UNMAP) {
		struct trail_error *err = cut_code_write_module(cut->code, event->map.module);
		if (err)
			return err;
	}
	event_encode(&cut->batch, &cut->base, event);
	bool is_full = ++cut->count == BATCH_EVENTS || cut->batch.size >= BATCH_BYTES;
	return is_full ? write_batch(cut, event->position.stream) : NULL;
}

static struct trail_error *add_loss(struct cut *cut, struct trail_position at, const char *text)
{
	uint64_t time = cut_time_at(cut->job->trail, at);
	return add_event(cut, &(struct trail_event){.kind = TRAIL_EVENT_GAP,
						    .position = at,
						    .time = time,
						    .text = text,
						    .gap.reason = TRAIL_GAP_LOST});
}

/* Whether the reader made it up for a hole in the flow. It will do so for the cut too. */
static bool stands_for_hole(const struct stream *stream, const struct trail_event *event)
{
	if ((uintptr_t)event - (uintptr_t)stream->losses >= stream->loss_count * sizeof(*event))
		return false;
	uint64_t index = event->position.index;
	const struct flow_chunk *chunks = stream->chunks;
	size_t before = COUNT_LEADING(stream->chunk_count,
				      chunks[i].first.index + chunks[i].instructions <= index);
	return index <
	       (before < stream->chunk_count ? chunks[before].first.index : stream->facts.end);
}

/* Moves `*reached` on to the last event's position, if that is later. */
static struct trail_error *copy_events(struct cut *cut, struct trail_events *events,
				       struct selection_range range, uint64_t *reached)
{
	const struct stream *stream = reader_stream(cut->job->trail, range.stream);
	uint64_t end = range.to + (range.to == stream->facts.end);
	struct trail_position last = {range.stream, range.from};
	for (;;) {
		const struct trail_event *event = NULL;
		struct trail_error *err = trail_events_next(events, &event);
		if (err && trail_events_skip(events)) {
			cut->job->damage(cut->job->context, err);
			err = add_loss(cut, last, "the original trail's next events were damaged");
		} else if (!err && (!event || event->position.index >= end)) {
			*reached = last.index > *reached ? last.index : *reached;
			return NULL;
		} else if (!err && !stands_for_hole(stream, event)) {
			last = event->position;
			err = add_event(cut, event);
		}
		if (err)
			return err;
	}
}

static struct trail_error *write_events(struct cut *cut, struct selection_range range,
					uint64_t reached)
{
	const struct trail *trail = cut->job->trail;
	struct trail_position from = {range.stream, range.from};
	const struct trail_stream *stream = trail_stream_find(trail, range.stream);
	struct preface preface = {0};
	const struct trail_event *landmark;
	for (size_t i = 0;
	     (landmark = trail_landmark_at(stream, i)) && landmark->position.index < range.from;
	     i++)
		preface_note(&preface, landmark);

	struct trail_events *events = NULL;
	struct trail_error *err =
		preface_write(&preface, from, cut_time_at(trail, from), cut->writer);
	if (!err)
		err = trail_events_create(trail, from, TRAIL_BEFORE_EVENTS, &events);
	if (!err)
		err = copy_events(cut, events, range, &reached);
	trail_events_destroy(events);
	/* A hole shows only if something comes after it. */
	if (!err && reached < range.to)
		err = add_loss(cut, (struct trail_position){range.stream, reached},
			       "the original trail lacks the instructions from here");
	return err ? err : write_batch(cut, range.stream);
}

/* Whole chunks, so a few points may lie outside the range. */
static struct trail_error *copy_times(struct cut *cut, struct selection_range range)
{
	struct entry_range times = catalog_find(cut->job->trail, CHUNK_TIME, range.stream);
	struct trail_error *err = NULL;
	for (size_t i = 0; i < times.count && !err; i++) {
		const struct chunk *chunk = &times.entries[i].chunk;
		if (chunk->high >= range.from && chunk->low <= range.to)
			err = cut_copy_optional(cut->job, chunk, cut->writer);
	}
	return err;
}

static struct trail_error *write_all(struct cut *cut)
{
	const struct selection *selection = cut->job->selection;
	struct trail_error *err = NULL;
	for (size_t i = 0; i < selection->count && !err; i++)
		err = cut_flow_plan(cut->flow, selection->ranges[i]);
	if (!err)
		err = cut_code_write(cut->code);
	for (size_t i = 0; i < selection->count && !err; i++) {
		uint64_t reached = 0;
		err = cut_flow_write(cut->flow, selection->ranges[i], &reached);
		if (!err)
			err = write_events(cut, selection->ranges[i], reached);
		if (!err)
			err = copy_times(cut, selection->ranges[i]);
	}
	if (!err)
		err = cut_samples_write(cut->job, cut->code, cut->writer);
	if (!err)
		err = cut_frames_write(cut->job, cut->writer);
	return err ? err : writer_finish(cut->writer);
}

/* Such threads become streams of their own. */
static bool has_views(const struct export_job *job)
{
	return job->selection->count &&
	       trail_is_thread_view(job->trail, job->selection->ranges->stream);
}

struct trail_error *cut_write(struct export_job *job, int descriptor, const char *name,
			      uint64_t *bytes)
{
	const struct trail_info *info = trail_info(job->trail);
	struct writer_header header = {
		.isa = info->isa,
		.timed = info->parts & TRAIL_PART_TIME,
		.started = info->started,
		.source = info->source,
		.command = info->command,
		.surroundings = trail_surroundings(job->trail),
		.cpu_streams = trail_has_cpus(job->trail) && !has_views(job),
		.has_samples = info->parts & TRAIL_PART_SAMPLES,
		.lacks_flow = !(info->parts & TRAIL_PART_FLOW),
	};
	if (selection_stream_count(job->selection) < job->selection->count)
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "a thread also ran outside that selection, and a cut can have no "
				 "holes; choose by thread or by CPU, but not by both");
	AUTO_FREE struct cut *cut = calloc(1, sizeof(*cut));
	if (!cut)
		return error_no_memory();
	cut->job = job;
	struct trail_error *err = writer_create(descriptor, name, &header, &cut->writer);
	if (!err)
		err = cut_code_create(job, cut->writer, &cut->code);
	if (!err)
		err = cut_flow_create(job, cut->code, cut->writer, &cut->flow);
	if (!err)
		err = write_all(cut);
	if (!err)
		*bytes = writer_size(cut->writer);
	cut_flow_destroy(cut->flow);
	cut_code_destroy(cut->code);
	writer_destroy(cut->writer);
	bytes_release(&cut->batch);
	return err;
}
