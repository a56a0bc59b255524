#include "analysis/stack_pick.h"
#include "base/cleanup.h"
#include "trail/testing.h"

#define RUNS 300

struct described_run {
	uint32_t function;
	uint32_t count;
	bool turns_in;
	bool turns_out;
};

static void check_chunk(uint64_t seed, uint32_t step_count)
{
	/* The last two differ only in bits that a key has no room for. */
	static const uint32_t functions[] = {1, 2, (1u << 22) - 1, 1u << 22 | 1, 1u << 23 | 1};
	struct described_run runs[RUNS];
	uint32_t keys[RUNS];
	for (size_t i = 0; i < RUNS; i++) {
		runs[i] = (struct described_run){functions[random_below(&seed, 1 + step_count % 5)],
						 1 + random_below(&seed, 255),
						 !random_below(&seed, 9), !random_below(&seed, 5)};
		keys[i] = run_key(runs[i].function, runs[i].count) |
			  runs[i].turns_in * KEY_TURNS_IN | runs[i].turns_out * KEY_TURNS_OUT;
	}
	AUTO_FREE uint16_t *steps = calloc(step_count, sizeof(*steps));
	AUTO_FREE struct run_turn *turns = calloc(step_count + PICK_SPARE_TURNS, sizeof(*turns));
	REQUIRE(steps && turns);
	for (size_t i = 0; i < step_count; i++)
		steps[i] = (uint16_t)random_below(&seed, RUNS);

	uint32_t picked;
	uint32_t instructions = pick_turns(&(struct flow){.steps = steps, .step_count = step_count},
					   keys, turns, &picked);
	uint32_t offset = runs[steps[0]].count;
	const struct run_turn *turn = turns;
	for (size_t i = 1; i < step_count; offset += runs[steps[i++]].count) {
		const struct described_run *from = &runs[steps[i - 1]];
		const struct described_run *to = &runs[steps[i]];
		if (from->turns_out || to->turns_in || from->function != to->function ||
		    to->function >> 22) {
			REQUIRE(turn->from == steps[i - 1] && turn->to == steps[i] &&
				turn->offset == offset);
			turn++;
		}
	}
	assert_int_equal(picked, turn - turns);
	assert_int_equal(instructions, offset);
}

TEST(picks_what_the_definition_says_at_every_length)
{
	for (uint32_t step_count = 1; step_count < 1100; step_count++)
		check_chunk(step_count, step_count);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(picks_what_the_definition_says_at_every_length)};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
