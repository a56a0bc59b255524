/* A cursor is a position and an event iterator. The flow chunk that it holds is only a cache. */
#include <stdlib.h>

#include "trail/cursor_ahead.h"
#include "trail/event_codec.h"
#include "trail/events.h"
#include "trail/reader.h"
#include "trail/search.h"

struct trail_cursor {
	const struct trail *trail;
	const struct stream *stream;
	uint64_t index;
	struct trail_events *events;
	struct trail_step step;
	struct trail_event gap; /* a passage in the flow, or for trail_cursor_skip() */
	bool past_passage;	/* it stands after the one at `index`, if there is one there */

	uint64_t clear_to;	/* no event lies ahead before this position; 0 if that is unknown */
	enum direction heading; /* of the last move */
	const struct flow_chunk *damaged; /* what the last move failed on */
	const struct flow_chunk *skipped; /* taken as a hole until the cursor turns or seeks */

	const struct flow_chunk *loaded;
	struct flow flow;
	struct space_code *code;
	const struct trail_block **blocks; /* for each of the flow's distinct runs */
	struct bytes_out blocks_room;
	uint32_t flow_step;  /* the last one used */
	uint64_t flow_index; /* the position where it starts */
};

static uint64_t flow_chunk_end(const struct flow_chunk *chunk)
{
	return chunk->first.index + chunk->instructions;
}

static bool flow_chunk_has(const struct flow_chunk *chunk, uint64_t index)
{
	return chunk && index - chunk->first.index < chunk->instructions;
}

static struct trail_error *enter_space(struct trail_cursor *cursor, uint32_t space)
{
	if (cursor->code && space_code_space(cursor->code) == space) {
		space_code_unpin(cursor->code);
		return NULL;
	}
	space_code_close(cursor->code);
	cursor->code = NULL;
	return space_code_open(cursor->trail, space, &cursor->code);
}

static struct trail_error *load(struct trail_cursor *cursor, const struct flow_chunk *chunk)
{
	cursor->loaded = NULL;
	struct trail_error *err = trail_flow_read(cursor->trail, chunk, &cursor->flow);
	if (!err)
		err = enter_space(cursor, chunk->space);
	if (err)
		return err;
	cursor->blocks = (void *)bytes_room(
		&cursor->blocks_room, cursor->flow.run_count * sizeof(const struct trail_block *));
	if (!cursor->blocks)
		return error_no_memory();
	err = space_code_resolve(cursor->code, &cursor->flow, cursor->blocks);
	if (err)
		return err;

	bool near_end = cursor->index - chunk->first.index > chunk->instructions / 2;
	cursor->flow_step = near_end ? cursor->flow.step_count : 0;
	cursor->flow_index = near_end ? flow_chunk_end(chunk) : chunk->first.index;
	cursor->loaded = chunk;
	return NULL;
}

/* Finds the step that holds an instruction of the loaded chunk, and returns its distinct run. */
static uint32_t locate(struct trail_cursor *cursor, uint64_t instruction)
{
	const struct flow *flow = &cursor->flow;
	uint32_t step = cursor->flow_step;
	uint64_t start = cursor->flow_index;
	while (instruction < start)
		start -= flow->runs[flow->steps[--step]].count;
	while (instruction - start >= flow->runs[flow->steps[step]].count)
		start += flow->runs[flow->steps[step++]].count;
	cursor->flow_step = step;
	cursor->flow_index = start;
	return flow->steps[step];
}

static void set_event_step(struct trail_cursor *cursor, const struct trail_event *event)
{
	cursor->step = (struct trail_step){
		.kind = event->kind == TRAIL_EVENT_GAP ? TRAIL_STEP_GAP : TRAIL_STEP_EVENT,
		.position = event->position,
		.event = event,
	};
}

/* The one between the events and the instruction where it stands, given the run just located. */
static uint32_t passage_here(const struct trail_cursor *cursor, uint32_t run)
{
	return cursor->index == cursor->flow_index ? flow_passage(&cursor->flow, run) : 0;
}

static void pass_passage(struct trail_cursor *cursor, uint32_t passage)
{
	cursor->gap = (struct trail_event){
		.kind = TRAIL_EVENT_GAP,
		.position = trail_cursor_position(cursor),
		.time = cursor->loaded->start_time,
		.text = "",
		.gap = {TRAIL_GAP_FILTERED, passage, true},
	};
	cursor->past_passage = cursor->heading == FORWARDS;
	set_event_step(cursor, &cursor->gap);
}

/* Passes over as much of the step that holds `instruction` as lies between here and `limit`, or
 * else over the passage that comes first. */
static void pass_run(struct trail_cursor *cursor, uint64_t instruction, uint64_t limit)
{
	uint32_t run = locate(cursor, instruction);
	if (cursor->heading == FORWARDS && passage_here(cursor, run) && !cursor->past_passage) {
		pass_passage(cursor, passage_here(cursor, run));
		return;
	}

	uint64_t from = cursor->flow_index;
	uint64_t to = from + cursor->flow.runs[run].count;
	if (cursor->heading == FORWARDS) {
		from = cursor->index;
		cursor->index = to = to < limit ? to : limit;
	} else {
		to = cursor->index;
		cursor->index = from = from > limit ? from : limit;
	}

	cursor->past_passage = cursor->heading == BACKWARDS && passage_here(cursor, run);

	const struct trail_block *block = cursor->blocks[run];
	cursor->step = (struct trail_step){
		.kind = TRAIL_STEP_RUN,
		.position = {cursor->stream->facts.id, from},
		.address = block->address,
		.count = (uint32_t)(to - from),
		.first = (uint32_t)(from - cursor->flow_index),
		.block = block,
		.space = cursor->loaded->space,
		.block_number = cursor->flow.runs[run].block,
	};
	for (uint32_t i = 0; i < cursor->step.first; i++)
		cursor->step.address += block->lengths[i];
}

/* The chunk that holds the instruction. If there is none to read, moves over the hole, at most to
 * `limit`, and returns NULL. */
static const struct flow_chunk *chunk_or_jump(struct trail_cursor *cursor, uint64_t instruction,
					      uint64_t limit)
{
	const struct stream *stream = cursor->stream;
	size_t after =
		COUNT_LEADING(stream->chunk_count, stream->chunks[i].first.index <= instruction);
	const struct flow_chunk *chunk = after ? &stream->chunks[after - 1] : NULL;
	bool inside = flow_chunk_has(chunk, instruction);
	if (inside && chunk != cursor->skipped)
		return chunk;

	cursor->past_passage = false;
	if (cursor->heading == FORWARDS) {
		uint64_t edge =
			after < stream->chunk_count ? stream->chunks[after].first.index : limit;
		cursor->index = edge < limit ? edge : limit;
	} else {
		uint64_t edge = inside ? chunk->first.index : chunk ? flow_chunk_end(chunk) : limit;
		cursor->index = edge > limit ? edge : limit;
	}
	return NULL;
}

static struct trail_error *load_for_move(struct trail_cursor *cursor,
					 const struct flow_chunk *chunk)
{
	struct trail_error *err = cursor->loaded == chunk ? NULL : load(cursor, chunk);
	if (err && trail_error_code(err) == TRAIL_ERROR_CORRUPT)
		cursor->damaged = chunk;
	return err;
}

/* It is part of the run that lies ahead, which after a seek may not have been read. */
static struct trail_error *back_over_passage(struct trail_cursor *cursor, bool *stepped)
{
	const struct stream *stream = cursor->stream;
	size_t after =
		COUNT_LEADING(stream->chunk_count, stream->chunks[i].first.index <= cursor->index);
	const struct flow_chunk *chunk = after ? &stream->chunks[after - 1] : NULL;
	if (flow_chunk_has(chunk, cursor->index) && chunk->passages && chunk != cursor->skipped) {
		struct trail_error *err = load_for_move(cursor, chunk);
		if (err)
			return err;
		uint32_t passage = passage_here(cursor, locate(cursor, cursor->index));
		*stepped = passage != 0;
		if (passage)
			pass_passage(cursor, passage);
	}
	cursor->past_passage = false;
	return NULL;
}

/* Leaves `*stepped` false if it only passed over a hole or an unknown event. */
static struct trail_error *advance(struct trail_cursor *cursor, bool *stepped)
{
	bool forwards = cursor->heading == FORWARDS;
	if (!forwards && cursor->past_passage)
		return back_over_passage(cursor, stepped);

	uint64_t limit = 0;
	struct trail_error *err = events_peek(cursor->events, cursor->heading, &limit);
	if (err)
		return err;
	if (limit && (forwards ? limit <= cursor->index : limit >= cursor->index)) {
		const struct trail_event *event = NULL;
		err = events_take(cursor->events, cursor->heading, &event);
		*stepped = event && event->kind != EVENT_UNKNOWN;
		if (*stepped)
			set_event_step(cursor, event);
		return err;
	}

	if (!limit)
		limit = forwards ? cursor->stream->facts.end : cursor->stream->facts.first;
	if (limit == cursor->index) {
		cursor->step = (struct trail_step){.kind = TRAIL_STEP_END,
						   .position = trail_cursor_position(cursor)};
		*stepped = true;
		return NULL;
	}

	uint64_t instruction = cursor->index - !forwards;
	if (!flow_chunk_has(cursor->loaded, instruction)) {
		const struct flow_chunk *chunk = chunk_or_jump(cursor, instruction, limit);
		if (!chunk)
			return NULL;
		err = load_for_move(cursor, chunk);
		if (err)
			return err;
	}
	pass_run(cursor, instruction, limit);
	cursor->clear_to = limit;
	*stepped = true;
	return NULL;
}

static struct trail_error *move(struct trail_cursor *cursor, enum direction direction,
				const struct trail_step **out)
{
	/* Most moves only go on to the next run. */
	uint64_t instruction = cursor->index - (direction == BACKWARDS);
	if (direction == cursor->heading && cursor->clear_to && cursor->clear_to != cursor->index &&
	    flow_chunk_has(cursor->loaded, instruction) && !cursor->past_passage) {
		pass_run(cursor, instruction, cursor->clear_to);
		*out = &cursor->step;
		return NULL;
	}

	if (direction != cursor->heading)
		cursor->skipped = NULL;
	cursor->clear_to = 0;
	cursor->heading = direction;
	cursor->damaged = NULL;
	for (bool stepped = false; !stepped;) {
		struct trail_error *err = advance(cursor, &stepped);
		if (err)
			return err;
	}
	*out = &cursor->step;
	return NULL;
}

struct trail_error *trail_cursor_next(struct trail_cursor *cursor, const struct trail_step **out)
{
	return move(cursor, FORWARDS, out);
}

struct trail_error *trail_cursor_prev(struct trail_cursor *cursor, const struct trail_step **out)
{
	return move(cursor, BACKWARDS, out);
}

bool cursor_look_ahead(const struct trail_cursor *cursor, struct flow_ahead *out)
{
	const struct flow *flow = &cursor->flow;
	if (cursor->flow_index + flow->runs[flow->steps[cursor->flow_step]].count != cursor->index)
		return false;
	*out = (struct flow_ahead){cursor->loaded,	  flow,		 cursor->blocks,
				   cursor->flow_step + 1, cursor->index, cursor->clear_to};
	return true;
}

void cursor_catch_up(struct trail_cursor *cursor, const struct flow_ahead *ahead)
{
	cursor->flow_step = ahead->step;
	cursor->index = cursor->flow_index = ahead->position;
}

const struct trail_step *trail_cursor_skip(struct trail_cursor *cursor)
{
	cursor->gap = (struct trail_event){
		.kind = TRAIL_EVENT_GAP,
		.position = trail_cursor_position(cursor),
		.gap.reason = TRAIL_GAP_LOST,
	};
	const struct flow_chunk *near = cursor->damaged ? cursor->damaged : cursor->loaded;
	cursor->gap.time = near ? near->start_time : cursor->stream->facts.start_time;
	if (cursor->damaged) {
		cursor->gap.text = "the instructions here are damaged";
		cursor->skipped = cursor->damaged;
		cursor->damaged = NULL;
	} else if (trail_events_skip(cursor->events)) {
		cursor->gap.text = "the events here are damaged";
	} else {
		return NULL;
	}
	set_event_step(cursor, &cursor->gap);
	return &cursor->step;
}

struct trail_position trail_cursor_position(const struct trail_cursor *cursor)
{
	return (struct trail_position){cursor->stream->facts.id, cursor->index};
}

static void stand_at(struct trail_cursor *cursor, struct trail_position at, enum trail_side side)
{
	const struct stream *stream = reader_stream(cursor->trail, at.stream);
	if (stream != cursor->stream)
		cursor->loaded = NULL;
	cursor->stream = stream;
	cursor->index = at.index;
	cursor->past_passage = side == TRAIL_AFTER_EVENTS;
	cursor->clear_to = 0;
	cursor->damaged = NULL;
	cursor->skipped = NULL;
}

struct trail_error *trail_cursor_seek(struct trail_cursor *cursor, struct trail_position at,
				      enum trail_side side)
{
	struct trail_error *err = trail_events_seek(cursor->events, at, side);
	if (!err)
		stand_at(cursor, at, side);
	return err;
}

static struct trail_error *create(const struct trail *trail, struct trail_position at,
				  enum trail_side side, struct trail_cursor **out)
{
	struct trail_cursor *cursor = calloc(1, sizeof(*cursor));
	if (!cursor)
		return error_no_memory();
	struct trail_error *err = trail_events_create(trail, at, side, &cursor->events);
	if (err) {
		free(cursor);
		return err;
	}
	cursor->trail = trail;
	stand_at(cursor, at, side);
	*out = cursor;
	return NULL;
}

struct trail_error *trail_cursor_create(const struct trail *trail, struct trail_position at,
					struct trail_cursor **out)
{
	return create(trail, at, TRAIL_BEFORE_EVENTS, out);
}

struct trail_error *trail_cursor_create_at_end(const struct trail *trail, uint32_t stream,
					       struct trail_cursor **out)
{
	const struct trail_stream *found = trail_stream_find(trail, stream);
	return create(trail, (struct trail_position){stream, found ? found->end : 0},
		      TRAIL_AFTER_EVENTS, out);
}

void trail_cursor_destroy(struct trail_cursor *cursor)
{
	if (!cursor)
		return;
	trail_events_destroy(cursor->events);
	space_code_close(cursor->code);
	flow_release(&cursor->flow);
	bytes_release(&cursor->blocks_room);
	free(cursor);
}
