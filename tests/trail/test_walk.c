/* Every way to read a random trail gives what its model holds. */
#include <pthread.h>

#include "model.h"
#include "trail/chunks.h"

#define SEEDS 40

typedef void stream_check(const struct trail *trail, const struct model_stream *expected,
			  uint32_t id, uint64_t *seed);

/* Odd seeds have no index, so that both ways of opening are covered. */
static void for_random_trails(stream_check *check)
{
	static const uint32_t limits[] = {1, 2, 7, 50, 100000};
	for (uint64_t number = 0; number < SEEDS; number++) {
		struct model *model =
			model_create(number, 400, limits[number % ARRAY_LENGTH(limits)]);
		if (number % 2)
			builder_flush(model->builder);
		else
			builder_finish(model->builder);
		struct trail *trail = NULL;
		succeeds(trail_open(builder_path(model->builder), &trail));
		assert_int_equal(trail_info(trail)->complete, number % 2 == 0);
		assert_false(trail_info(trail)->damaged);
		assert_int_equal(trail_stream_count(trail), model->stream_count);

		uint64_t seed = number;
		for (uint32_t id = 1; id <= model->stream_count; id++)
			check(trail, &model->streams[id], id, &seed);
		trail_close(trail);
		model_destroy(model);
	}
}

/* Moves the cursor and `*at` together. False at the edge. */
static bool check_move(struct trail_cursor *cursor, bool forwards,
		       const struct model_stream *expected, size_t *at)
{
	const struct trail_step *step = NULL;
	succeeds(forwards ? trail_cursor_next(cursor, &step) : trail_cursor_prev(cursor, &step));
	if (step->kind == TRAIL_STEP_END) {
		assert_int_equal(*at, forwards ? expected->count : 0);
		assert_int_equal(step->position.index, forwards ? expected->instructions + 1 : 1);
		return false;
	}
	*at -= forwards ? 0 : step_length(step);
	assert_true(model_matches(expected, *at, step));
	*at += forwards ? step_length(step) : 0;
	assert_int_equal(trail_cursor_position(cursor).index, *at < expected->count
								      ? expected->items[*at].index
								      : expected->instructions + 1);
	return true;
}

static void check_whole_walks(const struct trail *trail, const struct model_stream *expected,
			      uint32_t id, uint64_t *seed)
{
	(void)seed;
	size_t steps[2] = {0, 0};
	for (int forwards = 0; forwards < 2; forwards++) {
		struct trail_cursor *cursor = NULL;
		succeeds(forwards ? trail_cursor_create(trail, (struct trail_position){id, 1},
							&cursor)
				  : trail_cursor_create_at_end(trail, id, &cursor));
		size_t at = forwards ? 0 : expected->count;
		while (check_move(cursor, forwards, expected, &at))
			steps[forwards]++;
		assert_false(check_move(cursor, forwards, expected, &at));
		assert_null(trail_cursor_skip(cursor));
		trail_cursor_destroy(cursor);
	}
	assert_int_equal(steps[0], steps[1]);
}

static void check_seeks(const struct trail *trail, const struct model_stream *expected, uint32_t id,
			uint64_t *seed)
{
	struct trail_cursor *cursor = NULL;
	const struct trail_step *step = NULL;
	succeeds(trail_cursor_create_at_end(trail, 1, &cursor));
	succeeds(trail_cursor_prev(cursor, &step));
	for (int round = 0; round < 40; round++) {
		struct trail_position to = {id, 1 + random_below(seed, expected->instructions + 1)};
		enum trail_side side = random_below(seed, 2);
		succeeds(trail_cursor_seek(cursor, to, side));
		fails(trail_cursor_seek(cursor,
					(struct trail_position){id, expected->instructions + 2},
					side),
		      TRAIL_ERROR_RANGE, "runs from");
		size_t at = model_place(expected, to.index, side);
		for (int move = 0; move < 12; move++)
			check_move(cursor, random_below(seed, 2), expected, &at);
	}
	trail_cursor_destroy(cursor);
}

static void check_events(const struct trail *trail, const struct model_stream *expected,
			 uint32_t id, uint64_t *seed)
{
	for (int round = 0; round < 8; round++) {
		struct trail_position from = {id,
					      1 + random_below(seed, expected->instructions + 1)};
		enum trail_side side = random_below(seed, 2);
		bool forwards = round % 2;
		struct trail_events *events = NULL;
		const struct trail_event *event = NULL;
		succeeds(trail_events_create(trail, from, side, &events));
		size_t at = model_place(expected, from.index, side);
		while (at != (forwards ? expected->count : 0)) {
			const struct item *item = &expected->items[forwards ? at++ : --at];
			if (item->block || item_is_in_flow(item))
				continue;
			succeeds(
				(forwards ? trail_events_next : trail_events_prev)(events, &event));
			REQUIRE(event && events_equal(&item->event, event));
		}
		succeeds((forwards ? trail_events_next : trail_events_prev)(events, &event));
		assert_null(event);
		trail_events_destroy(events);
	}
}

static void check_facts(const struct trail *trail, const struct model_stream *expected, uint32_t id,
			uint64_t *seed)
{
	(void)seed;
	const struct trail_stream *stream = trail_stream_find(trail, id);
	REQUIRE(stream);
	assert_int_equal(stream->instructions, expected->instructions);
	assert_int_equal(stream->end, expected->instructions + 1);
	assert_int_equal(stream->tid, id);
	assert_int_equal(stream->parent.index, expected->items[0].event.start.parent.index);

	size_t landmarks = 0;
	size_t gaps = 0;
	for (const struct item *item = expected->items; item < expected->items + expected->count;
	     item++) {
		enum trail_event_kind kind = item->event.kind;
		gaps += kind == TRAIL_EVENT_GAP;
		bool passage = kind == TRAIL_EVENT_GAP && item->event.gap.passage;
		if (item->block || passage ||
		    !(kind <= TRAIL_EVENT_EXIT || kind == TRAIL_EVENT_GAP ||
		      (kind == TRAIL_EVENT_SIGNAL && !item->event.signal.handler)))
			continue;
		const struct trail_event *landmark = trail_landmark_at(stream, landmarks++);
		REQUIRE(landmark && events_equal(&item->event, landmark));
	}
	assert_null(trail_landmark_at(stream, landmarks));
	assert_int_equal(stream->gaps, gaps);
}

static void check_gap_counts(const struct trail *trail, const struct model_stream *expected,
			     uint32_t id, uint64_t *seed)
{
	uint64_t end = expected->instructions + 1;
	for (int round = 0; round < 20; round++) {
		uint64_t from = round ? 1 + random_below(seed, end) : 1;
		uint64_t to = round ? from + random_below(seed, end - from + 1) : end;
		struct gap_counts wanted = {0};
		for (size_t i = 0; i < expected->count; i++) {
			const struct item *item = &expected->items[i];
			if (item->event.kind == TRAIL_EVENT_GAP && item->index >= from &&
			    (item->index < to || to == end)) {
				wanted.all++;
				wanted.passages += item->event.gap.passage != 0;
			}
		}
		struct gap_counts found;
		succeeds(trail_count_gaps(trail, (struct trail_position){id, from}, to, &found));
		assert_int_equal(found.all, wanted.all);
		assert_int_equal(found.passages, wanted.passages);
	}
}

static void check_chunks(const struct trail *trail, const struct model_stream *expected,
			 uint32_t id, uint64_t *seed)
{
	(void)seed;
	size_t count = 0;
	const struct flow_chunk *chunks = trail_flow_chunks(trail, id, &count);
	struct flow flow = {0};
	uint64_t index = 1;
	for (size_t i = 0; i < count; i++) {
		assert_int_equal(chunks[i].first.index, index);
		succeeds(trail_flow_read(trail, &chunks[i], &flow));
		struct space_code *code = NULL;
		succeeds(space_code_open(trail, chunks[i].space, &code));
		for (uint32_t step = 0; step < flow.step_count; step++) {
			struct flow_run run = flow.runs[flow.steps[step]];
			const struct trail_block *block = NULL;
			succeeds(space_code_block(code, run.block, &block));
			size_t at = model_place(expected, index, TRAIL_AFTER_EVENTS);
			assert_int_equal(block->address, expected->items[at].address);
			index += run.count;
		}
		space_code_close(code);
	}
	assert_int_equal(index, expected->instructions + 1);
	flow_release(&flow);
}

TEST(whole_walks_match_in_both_directions)
{
	for_random_trails(check_whole_walks);
}

TEST(seeks_and_turns_match)
{
	for_random_trails(check_seeks);
}

TEST(events_alone_match)
{
	for_random_trails(check_events);
}

TEST(facts_and_landmarks_match)
{
	for_random_trails(check_facts);
}

TEST(gaps_are_counted_in_any_range)
{
	for_random_trails(check_gap_counts);
}

TEST(bulk_reading_matches)
{
	for_random_trails(check_chunks);
}

/* Returns NULL on a mismatch, since cmocka's checks work only on the main thread. */
static void *walk_all_streams(void *argument)
{
	struct model *model = argument;
	bool matched = true;
	for (uint32_t id = 1; id <= model->stream_count && matched; id++) {
		struct trail_cursor *cursor = NULL;
		const struct trail_step *step = NULL;
		matched = !trail_cursor_create(builder_open(model->builder),
					       (struct trail_position){id, 1}, &cursor);
		for (size_t at = 0; matched && at < model->streams[id].count;) {
			matched = !trail_cursor_next(cursor, &step) &&
				  model_matches(&model->streams[id], at, step);
			at += matched ? step_length(step) : 0;
		}
		trail_cursor_destroy(cursor);
	}
	return matched ? model : NULL;
}

TEST(threads_share_a_trail)
{
	struct model *model = model_create(7, 20000, 20);
	builder_open(model->builder);
	pthread_t threads[4];
	for (size_t i = 0; i < ARRAY_LENGTH(threads); i++)
		assert_int_equal(pthread_create(&threads[i], NULL, walk_all_streams, model), 0);
	for (size_t i = 0; i < ARRAY_LENGTH(threads); i++) {
		void *result = NULL;
		pthread_join(threads[i], &result);
		assert_non_null(result);
	}
	model_destroy(model);
}

TEST(positions_as_text)
{
	char text[TRAIL_POSITION_TEXT_SIZE];
	struct trail_position position;
	succeeds(trail_position_parse("4294967295:18446744073709551615", &position));
	assert_string_equal(trail_position_format(position, text),
			    "4294967295:18446744073709551615");

	static const char *const bad[] = {
		"",    "1",    "1:",   ":1",	"0:1",		"1:0",
		"1:x", "1:-1", " 1:1", "1:2:3", "4294967296:1", "1:18446744073709551616",
	};
	for (size_t i = 0; i < ARRAY_LENGTH(bad); i++)
		fails(trail_position_parse(bad[i], &position), TRAIL_ERROR_ARGUMENT, "STREAM:N");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(whole_walks_match_in_both_directions),
		cmocka_unit_test(seeks_and_turns_match),
		cmocka_unit_test(events_alone_match),
		cmocka_unit_test(facts_and_landmarks_match),
		cmocka_unit_test(gaps_are_counted_in_any_range),
		cmocka_unit_test(bulk_reading_matches),
		cmocka_unit_test(threads_share_a_trail),
		cmocka_unit_test(positions_as_text),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
