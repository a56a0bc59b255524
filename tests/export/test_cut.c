/* Cuts of random trails are compared with the plain lists that those were made from. */
#include <stdio.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "export/cut.h"
#include "trail/files.h"
#include "trail/model.h"
#include "trail/reader.h"

static unsigned damage_count;

static void count_damage(void *context, struct trail_error *error)
{
	(void)context;
	damage_count++;
	trail_error_destroy(error);
}

static void ignore_progress(uint64_t instructions)
{
	(void)instructions;
}

static struct trail *cut(const struct trail *trail, struct selection_range *ranges, size_t count)
{
	AUTO_CLOSE int descriptor = memfd_create("cut", MFD_CLOEXEC);
	struct export_job job = {.trail = trail,
				 .selection = &(struct selection){ranges, count},
				 .damage = count_damage,
				 .progress = ignore_progress};
	uint64_t bytes = 0;
	succeeds(cut_write(&job, descriptor, "the cut", &bytes));

	char path[64];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", descriptor);
	struct trail *result;
	succeeds(trail_open(path, &result));
	succeeds(trail_verify(result));
	const struct trail_info *info = trail_info(result);
	REQUIRE(info->complete && info->bytes == bytes && info->instructions == job.instructions);
	return result;
}

/* Its block may be only the end of the model's. */
static void check_instruction(const struct item *item, const struct trail_step *step, uint32_t nth)
{
	const struct trail_block *block = step->block;
	REQUIRE(item->block && item->index == step->position.index + nth);
	uint64_t offset = 0;
	for (uint32_t i = 0; i < step->first + nth; i++)
		offset += block->lengths[i];
	uint64_t model_offset = item->address - item->block->address;
	REQUIRE(block->address + offset == item->address);
	REQUIRE(block->count - step->first - nth == item->block->count - item->in_block);
	REQUIRE(block->module == item->block->module && block->ending == item->block->ending);
	REQUIRE(!block->module ||
		block->module_offset + offset == item->block->module_offset + model_offset);
	assert_memory_equal(block->bytes + offset, item->block->bytes + model_offset,
			    item->block->lengths[item->in_block]);
}

static void check_preface(const struct model_stream *stream, size_t start, uint64_t index,
			  struct trail_cursor *cursor)
{
	for (enum trail_event_kind kind = TRAIL_EVENT_START; kind <= TRAIL_EVENT_EXEC; kind++) {
		struct trail_event latest = {0};
		for (size_t i = 0; i < start; i++)
			if (!stream->items[i].block && stream->items[i].event.kind == kind)
				latest = stream->items[i].event;
		if (!latest.kind)
			continue;
		latest.position.index = index;
		latest.time = 0;
		const struct trail_step *step;
		succeeds(trail_cursor_next(cursor, &step));
		REQUIRE(step->kind == TRAIL_STEP_EVENT && events_equal(&latest, step->event));
		REQUIRE(kind != TRAIL_EVENT_EXEC || step->event->exec.restated);
	}
}

static void check_range(const struct model *model, const struct trail *trail,
			struct selection_range range, bool has_last_events)
{
	const struct model_stream *stream = &model->streams[range.stream];
	const struct trail_stream *facts = trail_stream_find(trail, range.stream);
	REQUIRE(facts && facts->first == range.from && facts->end == range.to);
	size_t at = model_place(stream, range.from, TRAIL_BEFORE_EVENTS);
	size_t end = model_place(stream, range.to,
				 has_last_events ? TRAIL_AFTER_EVENTS : TRAIL_BEFORE_EVENTS);

	struct trail_cursor *cursor;
	succeeds(trail_cursor_create(trail, (struct trail_position){range.stream, range.from},
				     &cursor));
	check_preface(stream, at, range.from, cursor);
	const struct trail_step *step;
	while (succeeds(trail_cursor_next(cursor, &step)), step->kind != TRAIL_STEP_END) {
		REQUIRE(at + step_length(step) <= end);
		if (step->kind != TRAIL_STEP_RUN)
			REQUIRE(model_matches(stream, at++, step));
		for (uint32_t i = 0; step->kind == TRAIL_STEP_RUN && i < step->count; i++)
			check_instruction(&stream->items[at++], step, i);
	}
	REQUIRE(at == end);
	trail_cursor_destroy(cursor);
}

static struct selection_range random_range(const struct trail_stream *stream, uint64_t *seed)
{
	struct selection_range range = {stream->id, stream->first, stream->end};
	if (random_below(seed, 4))
		range.from += random_below(seed, range.to - range.from + 1);
	uint64_t most = random_below(seed, 4) ? range.to - range.from : 3;
	uint64_t to = range.from + 1 + random_below(seed, most + 1);
	range.to = to < range.to ? to : range.to;
	return range;
}

TEST(cuts_and_cuts_of_cuts_equal_their_ranges)
{
	for (uint64_t round = 1; round <= 150; round++) {
		uint64_t seed = round;
		struct model *model = model_create(seed, 600, 1 + random_below(&seed, 100));
		struct trail *original = builder_open(model->builder);
		struct trail *trail = original;
		bool has_last_events[MODEL_STREAMS_MAX + 1];
		memset(has_last_events, true, sizeof(has_last_events));
		for (unsigned depth = 0; depth < 3; depth++) {
			struct selection_range ranges[MODEL_STREAMS_MAX];
			size_t count = 0;
			const struct trail_stream *stream;
			for (size_t i = 0; (stream = trail_stream_at(trail, i)); i++) {
				if (random_below(&seed, 4) == 0)
					continue;
				ranges[count] = random_range(stream, &seed);
				has_last_events[stream->id] &= ranges[count++].to == stream->end;
			}
			struct trail *next = cut(trail, ranges, count);
			assert_int_equal(trail_stream_count(next), count);
			for (size_t i = 0; i < count; i++)
				check_range(model, next, ranges[i],
					    has_last_events[ranges[i].stream]);
			trail_close(trail == original ? NULL : trail);
			trail = next;
		}
		trail_close(trail);
		model_destroy(model);
	}
	assert_int_equal(damage_count, 0);
}

static size_t whole_ranges(const struct trail *trail, struct selection_range *ranges)
{
	const struct trail_stream *stream;
	size_t count = 0;
	for (; (stream = trail_stream_at(trail, count)); count++)
		ranges[count] = (struct selection_range){stream->id, stream->first, stream->end};
	return count;
}

/* Counts the instructions that can be read, each of which must be the model's. */
static uint64_t count_readable(const struct model *model, const struct trail *trail, uint32_t id,
			       unsigned *errors)
{
	const struct model_stream *stream = &model->streams[id];
	struct trail_cursor *cursor;
	succeeds(trail_cursor_create(
		trail, (struct trail_position){id, trail_stream_find(trail, id)->first}, &cursor));
	uint64_t count = 0;
	for (const struct trail_step *step = NULL; !step || step->kind != TRAIL_STEP_END;) {
		struct trail_error *err = trail_cursor_next(cursor, &step);
		if (err) {
			REQUIRE(step = trail_cursor_skip(cursor));
			trail_error_destroy(err);
			++*errors;
		} else if (step->kind == TRAIL_STEP_RUN) {
			size_t at = model_place(stream, step->position.index, TRAIL_AFTER_EVENTS);
			check_instruction(&stream->items[at], step, 0);
			count += step->count;
		}
	}
	trail_cursor_destroy(cursor);
	return count;
}

static void check_salvage(const struct model *model, const struct trail *broken)
{
	struct selection_range ranges[MODEL_STREAMS_MAX];
	size_t count = whole_ranges(broken, ranges);
	damage_count = 0;
	struct trail *result = cut(broken, ranges, count);
	unsigned errors_before = 0;
	unsigned errors_after = 0;
	for (size_t i = 0; i < count; i++) {
		uint32_t id = ranges[i].stream;
		unsigned errors = 0;
		uint64_t readable = count_readable(model, broken, id, &errors);
		assert_int_equal(count_readable(model, result, id, &errors_after), readable);
		REQUIRE(!errors || trail_stream_find(result, id)->gaps > 0);
		errors_before += errors;
	}
	assert_int_equal(errors_after, 0);
	assert_int_equal(damage_count > 0, errors_before > 0);
	trail_close(result);
}

TEST(what_is_intact_survives_and_the_rest_is_a_gap)
{
	unsigned damaged = 0;
	for (uint64_t round = 1; round <= 200; round++) {
		uint64_t seed = round;
		struct model *model = model_create(seed, 400, 20);
		AUTO_BYTES struct bytes_out file = file_load(builder_finish(model->builder));
		size_t at = 200 + random_below(&seed, file.size - 200);
		if (round % 2)
			file.data[at] ^= 0x10;
		struct trail *broken;
		succeeds(file_open_bytes(file.data, round % 2 ? file.size : at, &broken));
		check_salvage(model, broken);
		damaged += damage_count > 0;
		trail_close(broken);
		model_destroy(model);
	}
	REQUIRE(damaged > 30);
}

TEST(only_the_code_that_ran_is_kept_and_times_are_shared_out)
{
	struct trail_builder *builder = builder_create();
	uint32_t space = builder_space(builder, 0);
	uint32_t stream = builder_stream(builder, space, 1, 1, "main");
	for (uint64_t i = 0; i < 100; i++)
		builder_run(
			builder, stream,
			builder_simple_block(builder, space, 0x1000 * i, 10, TRAIL_ENDING_JUMP));
	struct trail *result =
		cut(builder_open(builder), &(struct selection_range){1, 501, 516}, 1);

	struct space_code *code;
	succeeds(space_code_open(result, space, &code));
	for (uint32_t number = 0; number < 100; number++) {
		const struct trail_block *block;
		struct trail_error *err = space_code_block(code, number, &block);
		assert_int_equal(err == NULL, number == 50 || number == 51);
		trail_error_destroy(err);
	}
	/* The builder's clock ticks for each instruction and event. */
	assert_in_range(trail_stream_find(result, 1)->start_time, 498, 504);
	assert_in_range(trail_stream_find(result, 1)->end_time, 513, 519);
	space_code_close(code);
	trail_close(result);
	builder_destroy(builder);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cuts_and_cuts_of_cuts_equal_their_ranges),
		cmocka_unit_test(what_is_intact_survives_and_the_rest_is_a_gap),
		cmocka_unit_test(only_the_code_that_ran_is_kept_and_times_are_shared_out),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
