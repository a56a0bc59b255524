/* Measured times, names for anonymous code and passages, as format version 1 has them. The file was
 * made by build_sample(), and is never made again. */
#include <backtrail/clock.h>
#include <stdio.h>

#include "model.h"
#include "trail/passage.h"
#include "trail/writer.h"

#define CODE 0x7000
#define BLOCK_LENGTH 50
#define RUNS 8
#define PASSAGE 0x80077u /* 2 returns, 3 calls, a leap, and ending 5 */

static const struct code_name names[] = {
	{CODE, 200, "first"},
	{CODE + ANONYMOUS_LAYER_BYTES, 16, "second \"\xff"},
};

/* Two ticks are a nanosecond. The second interval is long, and 600 of its ticks are a wait. */
static const struct time_point points[] = {
	{1, 1000, 5}, {51, 1050, 5}, {351, 2050, 305}, {401, 2060, 305}};

static void add_times(struct trail_builder *builder, uint32_t stream)
{
	const struct bytes_in columns[TIME_COLUMNS] = {
		{(const uint8_t[]){50, TIME_ESCAPE, 50}, 3, false},
		{(const uint8_t[]){100, TIME_ESCAPE, 20}, 3, false},
		{(const uint8_t[]){0xac, 0x02}, 2, false},
		{(const uint8_t[]){0xd0, 0x0f}, 2, false},
		{(const uint8_t[]){1, 0xd8, 0x04}, 3, false},
	};
	AUTO_BYTES struct bytes_out room = {0};
	struct time_payload payload;
	succeeds(time_encode(points[0], &(struct time_totals){400, 2120, 600, 1060}, columns, &room,
			     &payload));
	succeeds(writer_add_times(builder_writer(builder), stream, &payload));
}

static struct trail_builder *build_sample(void)
{
	struct trail_builder *builder = builder_create();
	uint32_t module = builder_module(builder, &(struct trail_module){.path = ANONYMOUS_MODULE});
	uint32_t space = builder_space(builder, 0);
	uint32_t block =
		builder_simple_block(builder, space, CODE, BLOCK_LENGTH, TRAIL_ENDING_CALL);
	uint32_t stream = builder_stream(builder, space, 100, 100, "sample");
	for (int i = 0; i < RUNS; i++) {
		if (i % 4 == 3)
			builder_passage(builder, stream,
					passage_pack((struct passage){2, 3, 5, true}));
		builder_run(builder, stream, block);
	}
	builder_exit(builder, stream, 0);
	builder_flush(builder);
	succeeds(writer_add_names(builder_writer(builder), module, names, ARRAY_LENGTH(names)));
	add_times(builder, stream);
	return builder;
}

static void check_times(const struct trail *trail)
{
	struct trail_clock *clock = NULL;
	assert_true(trail_has_timing(trail));
	succeeds(trail_clock_create(trail, &clock));
	for (size_t i = 0; i < ARRAY_LENGTH(points); i++) {
		struct trail_moment moment = {0};
		succeeds(trail_clock_read(clock, (struct trail_position){1, points[i].position},
					  TRAIL_BEFORE_EVENTS, &moment));
		assert_true(moment.measured);
		assert_int_equal(moment.time, points[i].time);
		assert_int_equal(moment.off_cpu, points[i].off_cpu);
	}
	trail_clock_destroy(clock);
}

static void check_names(const struct trail *trail)
{
	struct code_names found = {0};
	succeeds(trail_names_read(trail, 1, &found));
	REQUIRE(found.count == ARRAY_LENGTH(names));
	for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
		assert_true(found.items[i].offset == names[i].offset &&
			    found.items[i].size == names[i].size);
		assert_string_equal(found.items[i].text, names[i].text);
	}
	code_names_release(&found);
}

static void check_passages(const struct trail *trail)
{
	struct trail_cursor *cursor = NULL;
	const struct trail_step *step = NULL;
	uint64_t seen = 0;
	succeeds(trail_cursor_create(trail, (struct trail_position){1, 1}, &cursor));
	while (succeeds(trail_cursor_next(cursor, &step)), step->kind != TRAIL_STEP_END) {
		if (step->kind != TRAIL_STEP_GAP)
			continue;
		assert_int_equal(step->position.index, 1 + (3 + 4 * seen++) * BLOCK_LENGTH);
		assert_true(step->event->gap.in_flow &&
			    step->event->gap.reason == TRAIL_GAP_FILTERED);
		assert_int_equal(step->event->gap.passage, PASSAGE);
	}
	assert_int_equal(seen, 2);
	assert_int_equal(trail_stream_at(trail, 0)->passages, 2);
	trail_cursor_destroy(cursor);
}

static void check_content(const struct trail *trail)
{
	succeeds(trail_verify(trail));
	assert_int_equal(trail_info(trail)->instructions, RUNS * BLOCK_LENGTH);
	check_times(trail);
	check_names(trail);
	check_passages(trail);
}

TEST(the_committed_trail_reads_as_ever)
{
	struct trail *trail = NULL;
	succeeds(trail_open(DATA_DIR "/version-1-extras.trail", &trail));
	assert_int_equal(trail_info(trail)->version, 1);
	check_content(trail);
	trail_close(trail);
}

TEST(todays_writer_keeps_the_same_content)
{
	struct trail_builder *builder = build_sample();
	check_content(builder_open(builder));
	builder_destroy(builder);
}

/* With --make, prints the path of a fresh sample instead, for pinning a new version. */
int main(int argc, char **argv)
{
	if (argc == 2 && strcmp(argv[1], "--make") == 0)
		return puts(builder_finish(build_sample())) < 0;

	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_committed_trail_reads_as_ever),
		cmocka_unit_test(todays_writer_keeps_the_same_content),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
