#include "record/stream.h"

#include <string.h>

#include "base/array.h"

#define STRETCH_EVENTS_MAX 4096
#define STRETCH_EXTRAS_MAX (1u << 20)
#define STRETCH_STATE_BYTES (1u << 20)
#define STRETCH_INTERVALS_MAX (1u << 19)

struct trail_position stream_position(const struct stream *stream)
{
	uint64_t gathered = stream->encoder ? flow_encoder_instructions(stream->encoder) : 0;
	return (struct trail_position){stream->id, stream->first + gathered};
}

void stream_advance_time(struct stream *stream, uint64_t time)
{
	if (time > stream->time)
		stream->time = time;
}

static void point_into_extras(struct stream *stream)
{
	for (size_t i = 0; i < stream->event_count; i++) {
		struct trail_event *event = &stream->events[i];
		event->text = (const char *)stream->extras + (uintptr_t)event->text;
		if (event->kind == TRAIL_EVENT_SIGNAL)
			event->signal.registers =
				(const void *)(stream->extras + (uintptr_t)event->signal.registers);
	}
}

static void write_stretch(struct stream *stream)
{
	struct stretch stretch = {
		.where = {.first = {stream->id, stream->first},
			  .start_time = stream->start_time,
			  .end_time = stream->time},
		.events = stream->events,
		.event_count = stream->event_count,
	};
	if (stream->encoder) {
		store_fail(stream->store,
			   flow_encoder_finish_aliased(stream->encoder, stream->block_base,
						       &stream->sieve.aliases, &stretch.flow));
		space_drain(stream->space);
		stretch.where.space = stream->space->id;
	}
	store_fail(stream->store, timeline_take(&stream->timeline, &stretch.times));
	point_into_extras(stream);
	if (stream->has_state && stretch.flow.instructions)
		state_payload_add(&stream->state, stream->first + stretch.flow.instructions,
				  (const uint8_t[]){STATE_PROGRESS, 0}, 2);
	stretch.state = &stream->state;
	store_add_stretch(stream->store, &stretch);
	state_payload_clear(&stream->state);
	stream->first += stretch.flow.instructions;
	stream->start_time = stream->time;
	stream->event_count = stream->extras_size = 0;
}

void stream_note_clocks(struct stream *stream, uint64_t cycles, uint64_t worked)
{
	struct clock_reading reading = {stream_position(stream).index, stream->time,
					stream->timed ? cycles : stream->time, worked};
	timeline_add_reading(&stream->timeline, &reading);
	if (timeline_ready(&stream->timeline) >= STRETCH_INTERVALS_MAX)
		write_stretch(stream);
}

void stream_add_anchor(struct stream *stream)
{
	if (!stream->timed)
		timeline_add_point(&stream->timeline, stream_position(stream).index, stream->time);
}

struct flow_encoder *stream_encoder(struct stream *stream)
{
	if (!stream->encoder)
		store_fail(stream->store, encoder_pool_take(stream->pool, &stream->keeps_encoder,
							    &stream->encoder));
	else if (flow_encoder_is_full(stream->encoder))
		write_stretch(stream);
	return stream->encoder;
}

static size_t add_plain_runs(struct stream *stream, const uint32_t *words, size_t count)
{
	if (!stream_encoder(stream))
		return count;
	size_t taken = 0;
	for (;;) {
		taken += flow_encoder_add(stream->encoder, words + taken, count - taken);
		if (!flow_encoder_is_full(stream->encoder))
			return taken;
		write_stretch(stream);
	}
}

static size_t add_stamped_runs(struct stream *stream, const uint32_t *words, size_t count)
{
	struct stamp_batch batch;
	size_t taken = 0;
	for (size_t split = STAMP_BATCH_WORDS; split == STAMP_BATCH_WORDS; taken += split) {
		split = stamps_split(words + taken, count - taken, &stream->half_stamp, &batch);
		timeline_add_stamps(&stream->timeline, stream_position(stream).index, &batch);
		if (batch.run_count)
			add_plain_runs(stream, batch.runs, batch.run_count);
	}
	return taken;
}

size_t stream_add_sifted_runs(struct stream *stream, const uint32_t *words, size_t count)
{
	return (stream->timed ? add_stamped_runs : add_plain_runs)(stream, words, count);
}

size_t stream_add_runs(struct stream *stream, const uint32_t *words, size_t count)
{
	return stream->space->filter ? sieve_add_runs(stream, words, count)
				     : stream_add_sifted_runs(stream, words, count);
}

/* Returns its offset, which is aligned for registers. There must be room. */
static uintptr_t add_extra(struct stream *stream, const void *bytes, size_t size)
{
	size_t offset = stream->extras_size;
	if (size)
		memcpy(stream->extras + offset, bytes, size);
	stream->extras_size += (size + sizeof(uint64_t) - 1) & -sizeof(uint64_t);
	return offset;
}

static void append_event(struct stream *stream, const struct trail_event *event, uint64_t ahead)
{
	const char *text = event->text ? event->text : "";
	size_t text_size = strlen(text) + 1;
	size_t most = text_size + (TRAIL_REGISTERS_MAX + 1) * sizeof(uint64_t);
	if (!ARRAY_RESERVE(stream->events, stream->event_capacity, stream->event_count + 1) ||
	    !ARRAY_RESERVE(stream->extras, stream->extras_capacity, stream->extras_size + most)) {
		store_fail(stream->store, error_no_memory());
		return;
	}

	struct trail_event *copy = &stream->events[stream->event_count++];
	*copy = *event;
	copy->position = stream_position(stream);
	copy->position.index += ahead;
	copy->time = stream->time;
	if (event->kind == TRAIL_EVENT_SYSCALL)
		copy->syscall.in_gap = stream->sieve.hidden.open;
	copy->text = (const char *)add_extra(stream, text, text_size);
	if (event->kind == TRAIL_EVENT_SIGNAL)
		copy->signal.registers = (const uint64_t *)add_extra(
			stream, event->signal.registers,
			event->signal.register_count * sizeof(uint64_t));
}

static void limit_events(struct stream *stream)
{
	if (stream->event_count >= STRETCH_EVENTS_MAX || stream->extras_size > STRETCH_EXTRAS_MAX)
		write_stretch(stream);
}

void stream_add_event(struct stream *stream, const struct trail_event *event)
{
	if (sieve_is_ended_by(event->kind))
		sieve_end_stretch(stream);
	append_event(stream, event, 0);
	limit_events(stream);
}

void stream_add_runs_with_events(struct stream *stream, const uint32_t *words, size_t word_count,
				 const struct trail_event *events, size_t event_count)
{
	/* A stretch may end after any run, and must hold no event that lies past its flow. */
	uint64_t before = 0;
	size_t next = 0;
	for (size_t run = 0; run <= word_count; run++) {
		uint64_t after = run < word_count ? before + (words[run] & 0xff) : UINT64_MAX;
		for (; next < event_count && events[next].position.index < after; next++)
			append_event(stream, &events[next],
				     run < word_count ? events[next].position.index - before : 0);
		if (run < word_count)
			stream_add_runs(stream, &words[run], 1);
		before = after;
	}
	limit_events(stream);
}

void stream_add_gap(struct stream *stream, enum trail_gap_reason reason, const char *why)
{
	stream_add_event(
		stream,
		&(struct trail_event){.kind = TRAIL_EVENT_GAP, .text = why, .gap.reason = reason});
}

void stream_add_state(struct stream *stream, const uint8_t *body, size_t size)
{
	stream->has_state = body[0] != STATE_LEAVE && body[0] != STATE_END;
	if (body[0] != STATE_LEAVE || !stream->state.space)
		stream->state.space = stream->space->id;
	state_payload_add(&stream->state, stream_position(stream).index, body, size);
	if (stream->state.bytes.size >= STRETCH_STATE_BYTES || !stream->has_state)
		write_stretch(stream);
}

void stream_leave_state(struct stream *stream)
{
	if (stream->has_state)
		stream_add_state(stream, (const uint8_t[]){STATE_LEAVE, 0}, 2);
}

void stream_set_block_base(struct stream *stream, uint32_t base)
{
	if (stream->encoder)
		write_stretch(stream);
	stream->block_base = base;
	store_set_block_base(stream->store, stream->id, base);
}

bool stream_has_news(const struct stream *stream)
{
	return stream->encoder || stream->event_count || stream->state.count ||
	       timeline_ready(&stream->timeline);
}

void stream_flush(struct stream *stream)
{
	if (stream_has_news(stream))
		write_stretch(stream);
	if (stream->encoder)
		encoder_pool_give_back(stream->pool, stream->encoder, stream->keeps_encoder);
	stream->encoder = NULL;
	timeline_trim(&stream->timeline);
}

void stream_pause(struct stream *stream)
{
	if (stream->encoder && !stream->keeps_encoder)
		stream_flush(stream);
}

void stream_close(struct stream *stream)
{
	sieve_end_stretch(stream);
	timeline_settle(&stream->timeline);
	stream_leave_state(stream);
	stream_flush(stream);
	store_end_stream(stream->store, stream->id);
	sieve_release(&stream->sieve);
	bytes_release(&stream->state.bytes);
	free(stream->events);
	free(stream->extras);
	stream->events = NULL;
	stream->extras = NULL;
	stream->event_capacity = stream->extras_capacity = 0;
}
