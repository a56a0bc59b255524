/* Stamps, from the log to the trail's clock. */
#include <backtrail/clock.h>
#include <sys/param.h>

#include "record/timeline.h"
#include "support/trail_builder.h"
#include "timed_model.h"
#include "trail/files.h"
#include "trail/flow.h"
#include "trail/testing.h"

#define LOG_WORDS 3000

static struct trail_moment read_at(struct trail_clock *clock, uint64_t index, enum trail_side side)
{
	struct trail_moment moment;
	succeeds(trail_clock_read(clock, (struct trail_position){1, index}, side, &moment));
	return moment;
}

/* Runs and stamps; and rarely half a stamp, or a word that ends them. */
static void make_log(uint64_t *seed, uint32_t words[LOG_WORDS + 1])
{
	static const uint32_t oddities[] = {0, STAMP_FIRST, STAMP_SECOND};
	for (size_t i = 0; i < LOG_WORDS;) {
		uint32_t high = (uint32_t)random_next(seed) << 8;
		if (random_below(seed, 700) == 0) {
			words[i++] = high | oddities[random_below(seed, ARRAY_LENGTH(oddities))];
		} else if (random_below(seed, 3) == 0) {
			make_stamp(random_next(seed), &words[i]);
			i += 2;
		} else {
			words[i++] = high | (1 + random_below(seed, 96));
		}
	}
}

static void check_batch(const uint32_t *words, size_t from, size_t to,
			const struct stamp_batch *batch)
{
	uint32_t runs = 0;
	uint32_t stamps = 0;
	uint32_t instructions = 0;
	for (size_t i = from; i < to; i++) {
		uint8_t kind = (uint8_t)words[i];
		assert_int_not_equal(kind, 0);
		if (kind < STAMP_SECOND) {
			assert_int_equal(batch->runs[runs++], words[i]);
			instructions += kind;
		} else if (kind == STAMP_SECOND && i > 0 && (uint8_t)words[i - 1] == STAMP_FIRST) {
			assert_int_equal(batch->firsts[stamps], words[i - 1]);
			assert_int_equal(batch->seconds[stamps], words[i]);
			assert_int_equal(batch->offsets[stamps++], instructions);
		}
	}
	assert_int_equal(batch->run_count, runs);
	assert_int_equal(batch->stamp_count, stamps);
}

TEST(any_log_is_split_as_one_word_at_a_time_would_be)
{
	static struct stamp_batch batch;
	for (uint64_t number = 0; number < 300; number++) {
		uint64_t seed = number;
		uint32_t words[LOG_WORDS + 1];
		uint32_t half = 0;
		make_log(&seed, words);
		for (size_t at = 0; at < LOG_WORDS && (uint8_t)words[at];) {
			size_t count = 1 + random_below(&seed, LOG_WORDS - at);
			size_t taken = stamps_split(words + at, count, &half, &batch);
			check_batch(words, at, at + taken, &batch);
			at += taken;
			assert_true(taken == count || taken == STAMP_BATCH_WORDS ||
				    (uint8_t)words[at] == 0);
		}
	}
}

static void check_truth(struct trail_clock *clock, const struct time_point *truth)
{
	struct trail_moment moment = read_at(clock, truth->position, TRAIL_AFTER_EVENTS);
	assert_true(moment.measured);
	assert_int_equal(moment.time, truth->time);
	assert_int_equal(moment.off_cpu, truth->off_cpu);
}

TEST(each_stamp_reads_back_with_its_true_time_and_wait)
{
	for (uint64_t number = 0; number < 20; number++) {
		uint64_t seed = number;
		struct timed_model model = timed_model_create(number, 2000);
		const struct time_point *truth = (const void *)model.truth.data;
		struct trail *trail = NULL;
		struct trail_clock *clock = NULL;
		succeeds(file_open_bytes(model.file.data, model.file.size, &trail));
		succeeds(trail_clock_create(trail, &clock));
		assert_true(trail_has_timing(trail));
		assert_int_not_equal(truth[1999].off_cpu, 0);
		for (size_t i = 0; i < 2000; i++)
			check_truth(clock, &truth[i]);

		for (int tries = 0; tries < 200; tries++) {
			const struct time_point *low = &truth[random_below(&seed, 1999)];
			check_truth(clock, low);
			if (low[1].position == low->position + 1)
				continue;
			struct trail_moment between =
				read_at(clock, low->position + 1, TRAIL_BEFORE_EVENTS);
			assert_false(between.measured);
			assert_in_range(between.time, low->time, low[1].time);
			assert_in_range(between.off_cpu, low->off_cpu, low[1].off_cpu);
		}
		trail_clock_destroy(clock);
		trail_close(trail);
		timed_model_release(&model);
	}
}

TEST(a_damaged_chunk_is_named_once_and_then_estimated)
{
	struct timed_model model = timed_model_create(1, 2000);
	const struct time_point *truth = (const void *)model.truth.data;
	struct chunk chunk = file_find_chunk(&model.file, CHUNK_TIME, 2);
	model.file.data[chunk.offset + CHUNK_HEADER_SIZE + 3] ^= 1;
	struct trail *trail = NULL;
	struct trail_clock *clock = NULL;
	struct trail_moment moment;
	succeeds(file_open_bytes(model.file.data, model.file.size, &trail));
	succeeds(trail_clock_create(trail, &clock));
	fails(trail_clock_read(clock, (struct trail_position){1, chunk.low + 1}, TRAIL_AFTER_EVENTS,
			       &moment),
	      TRAIL_ERROR_CORRUPT, "damaged time chunk at byte");

	uint64_t latest = 0;
	for (size_t i = 0; i < 2000; i++) {
		moment = read_at(clock, truth[i].position, TRAIL_AFTER_EVENTS);
		assert_true(moment.time >= latest);
		latest = moment.time;
		if (truth[i].position > chunk.low && truth[i].position < chunk.high)
			assert_false(moment.measured);
		else
			check_truth(clock, &truth[i]);
	}
	trail_clock_destroy(clock);
	trail_close(trail);
	timed_model_release(&model);
}

TEST(without_timing_events_are_the_anchors)
{
	struct trail_builder *builder = builder_create();
	uint32_t block = builder_simple_block(builder, builder_space(builder, 0), 0x1000, 100, 0);
	uint32_t stream = builder_stream(builder, 1, 1, 1, "");
	/* Two events after the first run, and one after each of the others. */
	static const uint64_t times[] = {1000, 5000, 6000, 9000};
	for (size_t i = 0; i < ARRAY_LENGTH(times); i++) {
		if (i != 1)
			builder_run(builder, stream, block);
		builder_event(builder, stream,
			      (struct trail_event){.kind = TRAIL_EVENT_MARK, .time = times[i]});
	}
	builder_run(builder, stream, block);
	struct trail *trail = builder_open(builder);
	struct trail_clock *clock = NULL;
	struct trail_moment moment;
	succeeds(trail_clock_create(trail, &clock));
	assert_false(trail_has_timing(trail));
	assert_int_equal(read_at(clock, 101, TRAIL_BEFORE_EVENTS).time, 1000);
	assert_int_equal(read_at(clock, 101, TRAIL_AFTER_EVENTS).time, 5000);
	assert_int_equal(read_at(clock, 151, TRAIL_AFTER_EVENTS).time, 5500);
	assert_int_equal(read_at(clock, 211, TRAIL_BEFORE_EVENTS).time, 6300);
	assert_false(read_at(clock, 201, TRAIL_AFTER_EVENTS).measured);
	fails(trail_clock_read(clock, (struct trail_position){1, 402}, TRAIL_AFTER_EVENTS, &moment),
	      TRAIL_ERROR_RANGE, "");
	trail_clock_destroy(clock);
	builder_destroy(builder);
}

static void add_stamp(struct timeline *timeline, uint64_t position, uint64_t cycles)
{
	static struct stamp_batch batch;
	uint32_t words[2];
	uint32_t half = 0;
	make_stamp(cycles, words);
	stamps_split(words, 2, &half, &batch);
	timeline_add_stamps(timeline, position, &batch);
}

/* Ends the timeline. */
static void expect_points(struct timeline *timeline, const struct time_point *expected,
			  size_t count)
{
	AUTO_BYTES struct bytes_out points = {0};
	struct time_payload payload;
	timeline_settle(timeline);
	succeeds(timeline_take(timeline, &payload));
	assert_int_equal(payload.points, count);
	if (count) {
		succeeds(time_decode(&payload, &points));
		assert_memory_equal(points.data, expected, count * sizeof(*expected));
	}
	timeline_trim(timeline);
}

TEST(time_never_goes_back_and_survives_a_reset_of_the_counter)
{
	const uint64_t start = UINT64_C(1) << 40;
	struct timeline timeline = {0};
	add_stamp(&timeline, 1, start - 50); /* before any reading */
	timeline_add_reading(&timeline, &(struct clock_reading){1, 0, start, 0});
	add_stamp(&timeline, 2, start + 200);
	add_stamp(&timeline, 3, start + 180);
	add_stamp(&timeline, 4, start + 400);
	timeline_add_reading(&timeline, &(struct clock_reading){5, 200, 1000, 200});
	add_stamp(&timeline, 6, 1100); /* no reading follows */
	static const struct time_point expected[] = {{1, 0, 0},	  {2, 100, 0}, {3, 100, 0},
						     {4, 200, 0}, {5, 200, 0}, {6, 250, 0}};
	expect_points(&timeline, expected, ARRAY_LENGTH(expected));
}

TEST(odd_cycles_inside_a_batch)
{
	static const int64_t oddities[] = {-1,
					   -300,
					   254,
					   255,
					   256,
					   40000,
					   1 << 21,
					   INT64_C(1) << 31,
					   INT64_C(1) << 32,
					   (INT64_C(1) << 32) + 5};
	static struct stamp_batch batch;
	for (uint64_t number = 0; number < 400; number++) {
		uint64_t seed = number;
		struct time_point expected[101] = {{1, 0, 0}};
		uint32_t words[300];
		uint32_t half = 0;
		uint64_t cycles = 0;
		for (size_t i = 1; i <= 100; i++) {
			cycles += i > 20 && random_below(&seed, 40) == 0
					  ? (uint64_t)oddities[random_below(&seed,
									    ARRAY_LENGTH(oddities))]
					  : 100;
			words[3 * i - 3] = FLOW_WORD(0, 1);
			make_stamp(cycles, &words[3 * i - 2]);
			expected[i] =
				(struct time_point){1 + i, MAX(cycles, expected[i - 1].time), 0};
		}
		struct timeline timeline = {0};
		uint64_t end = expected[100].time;
		timeline_add_reading(&timeline, &(struct clock_reading){1, 0, 0, 0});
		stamps_split(words, ARRAY_LENGTH(words), &half, &batch);
		timeline_add_stamps(&timeline, 1, &batch);
		timeline_add_reading(&timeline, &(struct clock_reading){101, end, end, end});
		expect_points(&timeline, expected, ARRAY_LENGTH(expected));
	}
}

TEST(a_sleep_longer_than_the_stamps_can_count)
{
	const uint64_t days = UINT64_C(3) << 47;
	struct timeline timeline = {0};
	timeline_add_reading(&timeline, &(struct clock_reading){1, 0, 0, 0});
	timeline_add_reading(&timeline, &(struct clock_reading){1, days, days, 0});
	add_stamp(&timeline, 2, days + 10);
	const struct time_point expected[] = {{1, 0, 0}, {1, days, days}, {2, days + 10, days}};
	expect_points(&timeline, expected, ARRAY_LENGTH(expected));
}

TEST(stamps_with_no_rate_are_dropped)
{
	struct timeline timeline = {0};
	timeline_add_reading(&timeline, &(struct clock_reading){1, 0, 1000, 0});
	add_stamp(&timeline, 2, 5000);
	expect_points(&timeline, NULL, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_log_is_split_as_one_word_at_a_time_would_be),
		cmocka_unit_test(each_stamp_reads_back_with_its_true_time_and_wait),
		cmocka_unit_test(a_damaged_chunk_is_named_once_and_then_estimated),
		cmocka_unit_test(without_timing_events_are_the_anchors),
		cmocka_unit_test(time_never_goes_back_and_survives_a_reset_of_the_counter),
		cmocka_unit_test(odd_cycles_inside_a_batch),
		cmocka_unit_test(a_sleep_longer_than_the_stamps_can_count),
		cmocka_unit_test(stamps_with_no_rate_are_dropped),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
