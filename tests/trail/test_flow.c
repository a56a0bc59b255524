/* The flow codec gives back the words that it was given. */
#include "base/cleanup.h"
#include "testing.h"
#include "trail/flow.h"

/* Feeds the words in batches of random sizes, and returns how many chunks they took. */
static size_t check_round_trip(const uint32_t *words, size_t count, uint32_t base, uint64_t *seed)
{
	struct flow_encoder *encoder = NULL;
	struct flow flow = {0};
	succeeds(flow_encoder_create(&encoder));
	size_t chunks = 0;
	for (size_t start = 0, end = 0; start < count; start = end, chunks++) {
		while (end < count && !flow_encoder_is_full(encoder))
			end += flow_encoder_add(encoder, words + end,
						1 + random_below(seed, count - end));

		struct flow_payload payload;
		uint64_t instructions = flow_encoder_instructions(encoder);
		succeeds(flow_encoder_finish(encoder, base, &payload));
		assert_int_equal(payload.instructions, instructions);
		succeeds(flow_decode(&flow, payload.bytes, payload.size));
		assert_int_equal(flow.step_count, end - start);
		for (uint32_t i = 0; i < flow.step_count; i++) {
			struct flow_run run = flow.runs[flow.steps[i]];
			REQUIRE(FLOW_WORD(run.block - base, run.count) == words[start + i]);
			instructions -= run.count;
		}
		assert_int_equal(instructions, 0);
	}
	flow_release(&flow);
	flow_encoder_destroy(encoder);
	return chunks;
}

/* Like a program's path: new choices, among repeats of what came a little earlier. */
static uint32_t *random_path(size_t count, uint32_t blocks, uint32_t repeat_max, uint64_t *seed)
{
	uint32_t *words = malloc(count * sizeof(*words));
	REQUIRE(words);
	for (size_t i = 0; i < count;) {
		uint32_t block = random_below(seed, blocks);
		words[i++] = FLOW_WORD(block, 255 - block % 254 - random_below(seed, 2));
		size_t distance = 1 + random_below(seed, i < 300 ? i : 300);
		for (uint32_t left = random_below(seed, repeat_max); left > 0 && i < count;
		     left--, i++)
			words[i] = words[i - distance];
	}
	return words;
}

TEST(random_paths_round_trip)
{
	for (uint64_t number = 0; number < 60; number++) {
		uint64_t seed = number;
		size_t count = 1 + random_below(&seed, (size_t)2 << number % 15);
		AUTO_FREE uint32_t *words =
			random_path(count, 1u << number % 25, 1u << number % 11, &seed);
		check_round_trip(words, count, random_below(&seed, UINT32_MAX - (1u << 24)), &seed);
	}
}

TEST(a_chunk_fills_with_steps_or_with_distinct_runs)
{
	uint64_t seed = 1;
	AUTO_FREE uint32_t *loops = random_path(FLOW_STEPS_MAX + 1, 100, 5000, &seed);
	assert_true(check_round_trip(loops, FLOW_STEPS_MAX + 1, 0, &seed) > 1);
	AUTO_FREE uint32_t *scattered = random_path(3 * FLOW_RUNS_MAX, 1u << 24, 1, &seed);
	assert_true(check_round_trip(scattered, 3 * FLOW_RUNS_MAX, 0, &seed) > 2);
}

TEST(adding_stops_at_a_word_that_is_no_run)
{
	const uint32_t words[] = {FLOW_WORD(0, 2), FLOW_WORD(1, 3), FLOW_WORD(5, 0),
				  FLOW_WORD(1, 3)};
	struct flow_encoder *encoder = NULL;
	succeeds(flow_encoder_create(&encoder));
	assert_int_equal(flow_encoder_add(encoder, words, ARRAY_LENGTH(words)), 2);
	assert_int_equal(flow_encoder_instructions(encoder), 5);

	struct flow_payload payload;
	struct flow flow = {0};
	succeeds(flow_encoder_finish(encoder, 0, &payload));
	for (size_t size = 0; size < payload.size; size++)
		fails(flow_decode(&flow, payload.bytes, size), TRAIL_ERROR_CORRUPT, "");
	fails(flow_decode(&flow, (const uint8_t *)"\x7f", 1), TRAIL_ERROR_UNSUPPORTED, "newer");
	flow_release(&flow);
	flow_encoder_destroy(encoder);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(random_paths_round_trip),
		cmocka_unit_test(a_chunk_fills_with_steps_or_with_distinct_runs),
		cmocka_unit_test(adding_stops_at_a_word_that_is_no_run),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
