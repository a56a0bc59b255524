/* A cut or damaged trail gives only what was recorded, says that it lost some, and keeps the rest.
 */
#include <stdio.h>

#include "files.h"
#include "model.h"
#include "trail/chunks.h"

struct sample {
	struct model *model;
	struct bytes_out file;
	uint64_t instructions;
	uint64_t events;
	uint64_t passages; /* those of the events that are in the flow */
};

/* What a walk over all streams found. */
struct salvage {
	uint64_t instructions;
	uint64_t events;
	uint64_t losses;
};

static int make_sample(void **state)
{
	static struct sample sample;
	sample.model = model_create(5, 40, 5);
	sample.file = file_load(builder_finish(sample.model->builder));
	for (uint32_t id = 1; id <= sample.model->stream_count; id++) {
		const struct model_stream *stream = &sample.model->streams[id];
		sample.instructions += stream->instructions;
		sample.events += stream->count - stream->instructions;
		for (size_t i = 0; i < stream->count; i++)
			sample.passages += item_is_in_flow(&stream->items[i]);
	}
	*state = &sample;
	return sample.model->stream_count > 1 ? 0 : 1;
}

static int drop_sample(void **state)
{
	struct sample *sample = *state;
	bytes_release(&sample->file);
	model_destroy(sample->model);
	return 0;
}

static const struct trail_step *move_past_damage(struct trail_cursor *cursor, bool forwards)
{
	const struct trail_step *step = NULL;
	struct trail_error *err = (forwards ? trail_cursor_next : trail_cursor_prev)(cursor, &step);
	if (!err)
		return step;
	fails(err, TRAIL_ERROR_CORRUPT, "damaged");
	step = trail_cursor_skip(cursor);
	REQUIRE(step && step->kind == TRAIL_STEP_GAP);
	return step;
}

/* One instruction at a time, since an event that was lost no longer cuts its run. */
static void find_in_model(const struct model_stream *expected, const struct trail_step *step,
			  bool forwards, size_t *at)
{
	for (size_t done = 0; done < step_length(step); done++) {
		struct trail_step single = *step;
		single.count = 1;
		for (size_t i = forwards ? done : step_length(step) - 1 - done; i > 0; i--) {
			single.address += step->block->lengths[single.first++];
			single.position.index++;
		}
		do
			REQUIRE(*at != (forwards ? expected->count : 0));
		while (!model_matches(expected, forwards ? (*at)++ : --*at, &single));
	}
}

/* Each step must be a loss, or be in the model beyond the one before it. */
static void salvage_stream(const struct trail *trail, const struct trail_stream *stream,
			   const struct model_stream *expected, bool forwards,
			   struct salvage *found)
{
	struct trail_cursor *cursor = NULL;
	succeeds(forwards ? trail_cursor_create(trail,
						(struct trail_position){stream->id, stream->first},
						&cursor)
			  : trail_cursor_create_at_end(trail, stream->id, &cursor));
	size_t at = forwards ? 0 : expected->count;
	uint64_t reached = forwards ? stream->first : stream->end;
	bool excused = false;
	for (;;) {
		const struct trail_step *step = move_past_damage(cursor, forwards);
		if (step->kind == TRAIL_STEP_GAP && step->event->gap.reason == TRAIL_GAP_LOST) {
			found->losses++;
			excused = true;
			continue;
		}
		if (step->kind == TRAIL_STEP_RUN || step->kind == TRAIL_STEP_END) {
			uint64_t edges[2] = {step->position.index,
					     step->position.index + step_length(step)};
			assert_true(edges[!forwards] == reached || excused);
			reached = edges[forwards];
			excused = false;
		}
		if (step->kind == TRAIL_STEP_END)
			break;

		find_in_model(expected, step, forwards, &at);
		*(step->kind == TRAIL_STEP_RUN ? &found->instructions : &found->events) +=
			step_length(step);
	}
	trail_cursor_destroy(cursor);
}

static struct salvage salvage(const struct trail *trail, const struct sample *sample)
{
	struct salvage found[2] = {{0}};
	for (size_t i = 0; i < trail_stream_count(trail); i++) {
		const struct trail_stream *stream = trail_stream_at(trail, i);
		REQUIRE(stream->id <= sample->model->stream_count);
		for (int forwards = 0; forwards < 2; forwards++)
			salvage_stream(trail, stream, &sample->model->streams[stream->id], forwards,
				       &found[forwards]);
	}
	assert_memory_equal(&found[0], &found[1], sizeof(found[0]));
	return found[0];
}

/* What the chunks that end within `size` bytes hold. */
static struct salvage held_within(const struct bytes_out *file, size_t size)
{
	struct salvage held = {0};
	struct chunk chunk = {.offset = PREAMBLE_SIZE};
	for (; chunk_unpack(file->data + chunk.offset, &chunk) && chunk_end(&chunk) <= size;
	     chunk.offset = chunk_end(&chunk)) {
		held.instructions += chunk.type == CHUNK_FLOW ? chunk.count : 0;
		held.events += chunk.type == CHUNK_EVENTS ? chunk.count : chunk.passages;
	}
	return held;
}

TEST(a_cut_at_any_byte_keeps_every_whole_chunk)
{
	const struct sample *sample = *state;
	struct chunk header = file_find_chunk(&sample->file, CHUNK_HEADER, 0);
	for (size_t size = 1; size < sample->file.size; size++) {
		struct trail *trail = NULL;
		struct trail_error *err = file_open_bytes(sample->file.data, size, &trail);
		if (size < chunk_end(&header)) {
			fails(err, TRAIL_ERROR_CORRUPT, "cut short");
			continue;
		}
		succeeds(err);
		succeeds(trail_verify(trail));
		assert_false(trail_info(trail)->complete || trail_info(trail)->damaged);
		assert_int_equal(trail_problem_count(trail), 1);
		assert_int_equal(trail_problem_at(trail, 0)->kind, TRAIL_PROBLEM_CUT_SHORT);

		struct salvage held = held_within(&sample->file, size);
		struct salvage found = salvage(trail, sample);
		assert_int_equal(trail_info(trail)->instructions, held.instructions);
		assert_int_equal(found.instructions, held.instructions);
		assert_int_equal(found.events, held.events);
		trail_close(trail);
	}
}

/* Damages one byte of a chunk in the first `size` bytes, and checks that only that chunk is lost.
 */
static void check_flip(struct sample *sample, size_t size, const struct chunk *chunk, size_t byte)
{
	uint8_t bit = (uint8_t)(1 << byte % 8);
	struct trail *trail = NULL;
	sample->file.data[byte] ^= bit;
	succeeds(file_open_bytes(sample->file.data, size, &trail));
	sample->file.data[byte] ^= bit;

	char place[32];
	(void)snprintf(place, sizeof(place), "byte %llu", (unsigned long long)chunk->offset);
	fails(trail_verify(trail), TRAIL_ERROR_CORRUPT, place);
	if (chunk->type == CHUNK_INDEX || chunk->type == CHUNK_END)
		assert_false(trail_info(trail)->complete);

	struct salvage found = salvage(trail, sample);
	/* Passages are lost with the flow that holds them, or with its code. */
	uint64_t events =
		sample->events - (chunk->type == CHUNK_EVENTS ? chunk->count : chunk->passages);
	bool holds_code = chunk->type == CHUNK_CODE || chunk->type == CHUNK_SPACE;
	assert_in_range(found.events, events - (holds_code ? sample->passages : 0), events);
	if (!holds_code)
		assert_int_equal(found.instructions,
				 sample->instructions -
					 (chunk->type == CHUNK_FLOW ? chunk->count : 0));
	trail_close(trail);
}

static void flip_each_byte(struct sample *sample, size_t size)
{
	struct chunk chunk = {0};
	for (size_t byte = 0; byte < size; byte++) {
		if (byte == (chunk.type ? chunk_end(&chunk) : PREAMBLE_SIZE)) {
			chunk.offset = byte;
			REQUIRE(chunk_unpack(sample->file.data + byte, &chunk));
		}
		check_flip(sample, size, &chunk, byte);
	}
}

TEST(a_flip_at_any_byte_is_named_and_costs_one_chunk)
{
	struct sample *sample = *state;
	flip_each_byte(sample, sample->file.size);
}

TEST(likewise_with_no_index)
{
	struct sample *sample = *state;
	flip_each_byte(sample, (size_t)file_find_chunk(&sample->file, CHUNK_INDEX, 0).offset);
}

TEST(a_scan_resynchronises_after_inserted_bytes)
{
	const struct sample *sample = *state;
	size_t at = (size_t)file_find_chunk(&sample->file, CHUNK_FLOW, 1).offset;
	/* Around the size of the scan's window, so that a header straddles its edge. */
	for (size_t junk = 16384 - 2 * CHUNK_HEADER_SIZE; junk < 16384 + 4; junk++) {
		AUTO_BYTES struct bytes_out file = {0};
		put_bytes(&file, sample->file.data, at);
		for (size_t i = 0; i < junk; i++)
			put_byte(&file, (uint8_t)CHUNK_SYNC[i % CHUNK_SYNC_SIZE]);
		put_bytes(&file, sample->file.data + at, sample->file.size - at);

		struct trail *trail = NULL;
		succeeds(file_open_bytes(file.data, file.size, &trail));
		assert_true(trail_info(trail)->damaged);
		assert_int_equal(trail_problem_at(trail, 0)->offset, at);
		assert_int_equal(salvage(trail, sample).instructions, sample->instructions);
		trail_close(trail);
	}
}

/* One stream: three chunks of flow, each with a chunk of marks that lie at its two ends. */
static struct bytes_out three_parts(void)
{
	struct trail_builder *builder = builder_create();
	uint32_t block = builder_simple_block(builder, builder_space(builder, 0), 0x1000, 10, 0);
	uint32_t stream = builder_stream(builder, 1, 1, 1, "");
	for (int part = 0; part < 3; part++) {
		builder_event(builder, stream, (struct trail_event){.kind = TRAIL_EVENT_MARK});
		builder_run(builder, stream, block);
		builder_event(builder, stream, (struct trail_event){.kind = TRAIL_EVENT_MARK});
		builder_flush(builder);
	}
	struct bytes_out file = file_load(builder_path(builder));
	builder_destroy(builder);
	return file;
}

static struct trail *open_with_flip(enum chunk_type type, size_t nth, size_t byte)
{
	AUTO_BYTES struct bytes_out file = three_parts();
	file.data[file_find_chunk(&file, type, nth).offset + byte] ^= 1;
	struct trail *trail = NULL;
	succeeds(file_open_bytes(file.data, file.size, &trail));
	return trail;
}

TEST(a_chunk_lost_in_a_scan_is_a_gap)
{
	static const struct {
		enum chunk_type type;
		size_t nth;
		uint64_t gap_at;
		uint64_t instructions;
	} cases[] = {
		{CHUNK_FLOW, 0, 1, 20},	   {CHUNK_FLOW, 1, 11, 20},   {CHUNK_FLOW, 2, 21, 20},
		{CHUNK_EVENTS, 0, 11, 30}, {CHUNK_EVENTS, 1, 21, 30},
	};
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		struct trail *trail = open_with_flip(cases[i].type, cases[i].nth, 0);
		const struct trail_stream *stream = trail_stream_at(trail, 0);
		assert_int_equal(trail_info(trail)->gaps, 1);
		assert_int_equal(stream->instructions, cases[i].instructions);
		assert_int_equal(stream->end, 31);
		const struct trail_event *gap =
			trail_landmark_at(stream, stream->landmark_count - 1);
		assert_int_equal(gap->kind, TRAIL_EVENT_GAP);
		assert_int_equal(gap->position.index, cases[i].gap_at);
		trail_close(trail);
	}
}

TEST(seeking_into_damaged_events_fails_only_on_moving)
{
	struct trail *trail = open_with_flip(CHUNK_EVENTS, 1, CHUNK_HEADER_SIZE);
	for (int forwards = 0; forwards < 2; forwards++) {
		struct trail_events *events = NULL;
		const struct trail_event *event = NULL;
		__auto_type move = forwards ? trail_events_next : trail_events_prev;
		succeeds(trail_events_create(trail, (struct trail_position){1, 15},
					     TRAIL_BEFORE_EVENTS, &events));
		assert_false(trail_events_skip(events));
		fails(move(events, &event), TRAIL_ERROR_CORRUPT, "damaged event chunk at byte");
		fails(move(events, &event), TRAIL_ERROR_CORRUPT, "damaged event chunk at byte");
		assert_true(trail_events_skip(events));
		succeeds(move(events, &event));
		assert_int_equal(event->position.index, forwards ? 21 : 11);
		trail_events_destroy(events);
	}
	trail_close(trail);
}

TEST(a_childs_exit_is_not_taken_for_the_programs)
{
	struct trail_builder *builder = builder_create();
	uint32_t parent = builder_stream(builder, builder_space(builder, 0), 1, 1, "parent");
	builder_chunk_limit(builder, 3);
	builder_exit(builder, builder_child(builder, parent, 2, 2, "child"), 9);
	struct trail *trail = NULL;
	succeeds(trail_open(builder_path(builder), &trail));
	assert_int_equal(trail_stream_at(trail, 0)->exit->exit.code, 9);
	assert_null(trail_info(trail)->exit);

	builder_exit(builder, parent, 3);
	assert_int_equal(trail_info(builder_open(builder))->exit->exit.code, 3);
	assert_int_not_equal(trail_identity(trail), trail_identity(builder_open(builder)));
	trail_close(trail);
	builder_destroy(builder);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_cut_at_any_byte_keeps_every_whole_chunk),
		cmocka_unit_test(a_flip_at_any_byte_is_named_and_costs_one_chunk),
		cmocka_unit_test(likewise_with_no_index),
		cmocka_unit_test(a_scan_resynchronises_after_inserted_bytes),
		cmocka_unit_test(a_chunk_lost_in_a_scan_is_a_gap),
		cmocka_unit_test(seeking_into_damaged_events_fails_only_on_moving),
		cmocka_unit_test(a_childs_exit_is_not_taken_for_the_programs),
	};
	return cmocka_run_group_tests(tests, make_sample, drop_sample);
}
