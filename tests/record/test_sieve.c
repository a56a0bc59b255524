/* The sieve's fast path, against a stack that follows one word at a time. */
#include "engine/protocol.h"
#include "record/sieve_groups.h"
#include "trail/testing.h"

#define WORDS (512 * SIEVE_GROUP_WORDS)
#define BLOCKS 40

struct step {
	uint32_t run;
	uint32_t passage;
};

static uint32_t words[WORDS];
static struct step steps[WORDS];

static uint32_t below(uint64_t *seed, uint32_t limit)
{
	*seed = *seed * 6364136223846793005u + 1442695040888963407u;
	return (uint32_t)(*seed >> 33) % limit;
}

/* Returns how many steps the words stand for. */
static size_t make_words(uint64_t seed)
{
	static const enum trail_ending endings[] = {
		TRAIL_ENDING_RETURN, TRAIL_ENDING_INDIRECT_JUMP, TRAIL_ENDING_CALL,
		TRAIL_ENDING_JUMP,   TRAIL_ENDING_INDIRECT_CALL, TRAIL_ENDING_RETURN,
	};
	uint32_t kinds = 1 + (uint32_t)seed % 6;
	uint32_t runs_max = 1u << below(&seed, 9);
	uint32_t footprints_max = 2u << below(&seed, 8);
	size_t count = 0;
	for (size_t at = 0; at < WORDS;) {
		struct passage passage = {0};
		uint32_t footprints = below(&seed, footprints_max);
		for (uint32_t i = 0; i < footprints && at < WORDS; i++) {
			if (passage.ending == TRAIL_ENDING_RETURN && passage.calls)
				passage.calls--;
			else if (passage.ending == TRAIL_ENDING_RETURN)
				passage.returns++;
			else if (passage.ending >= TRAIL_ENDING_CALL)
				passage.calls++;
			passage.ending = endings[below(&seed, kinds)];
			words[at++] = footprint_word(below(&seed, BLOCKS), passage.ending);
		}
		for (uint32_t i = 0, runs = 1 + below(&seed, runs_max); i < runs && at < WORDS;
		     i++) {
			uint32_t block = below(&seed, BLOCKS);
			words[at] = FLOW_WORD(block, 96 - block);
			steps[count++] = (struct step){
				words[at++], footprints && !i ? passage_pack(passage) : 0};
		}
	}
	return count;
}

static void check_payload(struct flow_payload payload, size_t count)
{
	struct flow flow = {0};
	succeeds(flow_decode(&flow, payload.bytes, payload.size));
	assert_int_equal(flow.step_count, count);
	for (size_t i = 0; i < count; i++) {
		struct flow_run run = flow.runs[flow.steps[i]];
		assert_int_equal(FLOW_WORD(run.block, run.count), steps[i].run);
		assert_int_equal(flow_passage(&flow, flow.steps[i]), steps[i].passage);
		payload.instructions -= run.count;
		payload.passages -= steps[i].passage != 0;
	}
	assert_int_equal(payload.instructions, 0);
	assert_int_equal(payload.passages, 0);
	flow_release(&flow);
}

static struct flow_encoder *prepare(struct sieve *sieve)
{
	*sieve = (struct sieve){.aliases.has_flags = true};
	if (!sieve_groups_prepare(sieve)) {
		print_message("this processor lacks AVX2\n");
		skip();
	}
	struct flow_encoder *encoder = NULL;
	succeeds(flow_encoder_create(&encoder));
	return encoder;
}

static void random_words_give_the_model_s_passages(void **state)
{
	(void)state;
	for (uint64_t seed = 1; seed <= 300; seed++) {
		size_t count = make_words(seed);
		struct sieve sieve;
		struct flow_encoder *encoder = prepare(&sieve);
		for (size_t at = 0, taken; at < WORDS; at += taken) {
			taken = sieve_groups_add(&sieve, encoder, words + at, WORDS - at);
			assert_int_not_equal(taken, 0);
		}
		struct flow_payload payload;
		succeeds(flow_encoder_finish_aliased(encoder, 0, &sieve.aliases, &payload));
		check_payload(payload, count);
		flow_encoder_destroy(encoder);
		sieve_release(&sieve);
	}
}

static void it_stops_before_a_group_with_any_other_word(void **state)
{
	(void)state;
	const uint32_t others[] = {0, RECORD_WORD(RECORD_SYSCALL, 20), STAMP_FIRST, STAMP_SECOND,
				   footprint_word(1, TRAIL_ENDING_INDIRECT_JUMP) | FOOTPRINT_LEAPT};
	for (unsigned at = 0; at < 5 * SIEVE_GROUP_WORDS; at++) {
		make_words(at);
		words[at] = others[at % 5];
		struct sieve sieve;
		struct flow_encoder *encoder = prepare(&sieve);
		assert_int_equal(sieve_groups_add(&sieve, encoder, words, WORDS),
				 at - at % SIEVE_GROUP_WORDS);
		flow_encoder_destroy(encoder);
		sieve_release(&sieve);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(random_words_give_the_model_s_passages),
		cmocka_unit_test(it_stops_before_a_group_with_any_other_word),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
