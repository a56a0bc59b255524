/* Seeded random traces from libipt's encoder, against what the model ran and what libipt decodes.
 * TEST_FIRST_SEED and TEST_SEEDS choose others. */
#include <backtrail/clock.h>
#include <inttypes.h>
#include <sys/param.h>

#include "hardware/pt_packet.h"
#include "pt_model.h"
#include "pt_rig.h"
#include "trail/testing.h"

#define INSTRUCTIONS 20000u

static uint64_t setting(const char *name, uint64_t usual)
{
	const char *text = getenv(name);
	return text ? strtoull(text, NULL, 10) : usual;
}

#define FOR_EACH_SEED(seed, usual) \
	for (uint64_t(seed) = setting("TEST_FIRST_SEED", 0), \
	    end_ = (seed) + setting("TEST_SEEDS", usual); \
	     (seed) < end_; (seed)++)

struct feeding {
	unsigned threads;
	size_t job_bytes;
	size_t most; /* bytes at a time, with flushes among them; 0 for all at once */
	unsigned regions;
};

static void decode(struct rig *rig, const struct model_trace *trace, struct feeding feeding)
{
	rig_open(rig);
	for (unsigned i = 0; i < (feeding.regions ? feeding.regions : MODEL_REGIONS); i++)
		rig_map(rig, rig->task.space, 0, trace->regions[i].address, trace->regions[i].bytes,
			MODEL_REGION_BYTES);
	rig_start(rig, &(struct pt_options){.processor = {.mtc_period = MODEL_MTC_PERIOD,
							  .nominal_ratio = MODEL_NOMINAL_RATIO,
							  .tsc_numerator = MODEL_TSC_NUMERATOR,
							  .tsc_denominator = MODEL_TSC_DENOMINATOR},
					    .threads = feeding.threads,
					    .job_bytes = feeding.job_bytes});
	uint64_t seed = trace->bytes.size;
	for (size_t done = 0, size = 0; done < trace->bytes.size; done += size) {
		size = feeding.most ? 1 + random_below(&seed, feeding.most) : trace->bytes.size;
		size = MIN(size, trace->bytes.size - done);
		succeeds(pt_feed(rig->stream, trace->bytes.data + done, size));
		if (!random_below(&seed, 4))
			succeeds(pt_flush(rig->decoder));
	}
	rig_finish(rig);
}

static const uint64_t *words_of(const struct bytes_out *list, size_t *count)
{
	*count = list->size / sizeof(uint64_t);
	return (const void *)list->data;
}

static void check_addresses(const struct bytes_out *got, const struct bytes_out *expected,
			    uint64_t seed)
{
	size_t count = 0;
	size_t expected_count = 0;
	const uint64_t *ours = words_of(got, &count);
	const uint64_t *theirs = words_of(expected, &expected_count);
	size_t same = 0;
	while (same < count && same < expected_count && ours[same] == theirs[same])
		same++;
	if (same != count || same != expected_count)
		fail_msg("seed %" PRIu64 ": %zu of %zu instructions, and the first %zu are right",
			 seed, count, expected_count, same);
}

static uint64_t time_at(struct trail_clock *clock, uint64_t index, enum trail_side side,
			bool *measured)
{
	struct trail_moment moment;
	succeeds(trail_clock_read(clock, (struct trail_position){1, index}, side, &moment));
	*measured = moment.measured;
	return moment.time;
}

/* A trail's time never goes back, but libipt's estimate does where it had run ahead. And a PSB's
 * time is that of its own address in a trail, but that of the next branch for libipt. */
static void check_times(const struct rig *rig, const struct bytes_out *oracle, uint64_t seed,
			size_t *ticks, size_t *equal)
{
	const struct oracle_step *steps = (const void *)oracle->data;
	struct trail_clock *clock = NULL;
	succeeds(trail_clock_create(rig->trail, &clock));
	bool measured = false;
	uint64_t latest = time_at(clock, 1, TRAIL_AFTER_EVENTS, &measured);
	uint64_t previous = 0;
	for (size_t i = 0; i + 1 < oracle->size / sizeof(*steps); i++) {
		uint64_t arrival = time_at(clock, i + 2, TRAIL_BEFORE_EVENTS, &measured);
		arrival = measured ? arrival : latest;
		if (steps[i].tsc && steps[i].tsc != previous && steps[i].tsc != latest) {
			if (arrival != MAX(steps[i].tsc, latest))
				fail_msg("seed %" PRIu64 ": after instruction %zu it is %" PRIu64
					 ", not %" PRIu64,
					 seed, i + 1, arrival, steps[i].tsc);
			++*ticks;
			*equal += arrival == steps[i].tsc;
		}
		previous = steps[i].tsc ? steps[i].tsc : previous;
		uint64_t departure = time_at(clock, i + 2, TRAIL_AFTER_EVENTS, &measured);
		latest = measured ? departure : latest;
	}
	trail_clock_destroy(clock);
}

TEST(agrees_with_the_model_and_libipt)
{
	size_t ticks = 0;
	size_t equal = 0;
	FOR_EACH_SEED(seed, MODEL_FEATURES)
	{
		unsigned features = seed % MODEL_FEATURES;
		struct model_trace *trace = model_run(seed, features, INSTRUCTIONS);
		struct rig rig;
		decode(&rig, trace, (struct feeding){.threads = 1});
		check_addresses(&rig.addresses, &trace->addresses, seed);
		assert_int_equal(rig_count(&rig, " gap "), trace->overflows);
		assert_int_equal(rig_count(&rig, " mark: "), trace->marks);
		assert_int_equal(rig_count(&rig, " exception "), trace->exceptions);

		AUTO_BYTES struct bytes_out oracle = {0};
		AUTO_BYTES struct bytes_out addresses = {0};
		oracle_decode(trace, &oracle);
		for (size_t at = 0; at < oracle.size; at += sizeof(struct oracle_step))
			put_bytes(&addresses, oracle.data + at, sizeof(uint64_t));
		check_addresses(&rig.addresses, &addresses, seed);
		/* libipt 2.0 forgets the time at an overflow. */
		if (!(features & (MODEL_DEFERS_TIPS | MODEL_OVERFLOWS)))
			check_times(&rig, &oracle, seed, &ticks, &equal);
		rig_close(&rig);
		model_destroy(trace);
	}
	print_message("%zu of libipt's %zu times are the trail's; the others go back\n", equal,
		      ticks);
	assert_true(equal >= ticks / 2);
}

static void check_same_trail(const struct rig *a, const struct rig *b, uint64_t seed)
{
	check_addresses(&a->addresses, &b->addresses, seed);
	assert_string_equal(a->story.data, b->story.data);
	struct trail_clock *clocks[2];
	succeeds(trail_clock_create(a->trail, &clocks[0]));
	succeeds(trail_clock_create(b->trail, &clocks[1]));
	for (uint64_t index = 1; index <= a->addresses.size / sizeof(uint64_t); index++) {
		bool measured = false;
		if (time_at(clocks[0], index, TRAIL_AFTER_EVENTS, &measured) !=
		    time_at(clocks[1], index, TRAIL_AFTER_EVENTS, &measured))
			fail_msg("seed %" PRIu64 ": the times at %" PRIu64 " differ", seed, index);
	}
	trail_clock_destroy(clocks[0]);
	trail_clock_destroy(clocks[1]);
}

TEST(cuts_and_threads_change_nothing)
{
	uint64_t repeated = 0;
	uint64_t jobs = 0;
	FOR_EACH_SEED(seed, 48)
	{
		struct model_trace *trace =
			model_run(seed, seed * 37 % MODEL_FEATURES, INSTRUCTIONS);
		struct rig whole;
		struct rig cut;
		decode(&whole, trace, (struct feeding){.threads = 1});
		decode(&cut, trace, (struct feeding){1, 0, 24, 0});
		check_same_trail(&whole, &cut, seed);
		rig_close(&cut);
		decode(&cut, trace, (struct feeding){3, 2000, seed % 2 ? 3000 : 0, 0});
		check_same_trail(&whole, &cut, seed);
		repeated += cut.totals.repeated_jobs;
		jobs += trace->bytes.size / 2000;
		rig_close(&cut);
		rig_close(&whole);
		model_destroy(trace);
	}
	assert_true(repeated <= jobs / 10);
}

/* Each stretch between gaps must be in what ran, after the one before. */
static void check_stretches(const struct rig *rig, const struct model_trace *trace, uint64_t seed)
{
	size_t count = 0;
	const uint64_t *ours = words_of(&rig->addresses, &count);
	const uint8_t *rest = trace->addresses.data;
	const uint8_t *end = rest + trace->addresses.size;
	size_t from = 0;
	for (const char *line = (const char *)rig->story.data; from < count;) {
		char *words = NULL;
		size_t to = *line ? strtoul(line, &words, 10) - 1 : count;
		line = words ? strchr(line, '\n') + 1 : line;
		if (words && strncmp(words, " gap ", 5) != 0)
			continue;
		size_t size = (to - from) * sizeof(*ours);
		rest = memmem(rest, (size_t)(end - rest), ours + from, size);
		if (!rest) {
			fail_msg("seed %" PRIu64 ": instructions %zu to %zu never ran", seed, from,
				 to);
			return;
		}
		rest += size;
		from = to;
	}
}

TEST(missing_code_is_a_gap_and_the_rest_is_right)
{
	FOR_EACH_SEED(seed, 32)
	{
		unsigned features = seed * 37 % MODEL_FEATURES & ~(unsigned)MODEL_DEFERS_TIPS;
		struct model_trace *trace = model_run(seed, features, INSTRUCTIONS);
		struct rig rig;
		decode(&rig, trace, (struct feeding){2, 2000, 0, MODEL_REGIONS - 1});
		check_stretches(&rig, trace, seed);
		size_t count = 0;
		size_t at_hand = 0;
		const uint64_t *ran = words_of(&trace->addresses, &count);
		for (size_t i = 0; i < count; i++)
			at_hand += ran[i] > UINT32_MAX;
		assert_int_equal(at_hand<count, rig_count(&rig, "gap missing")> 0);
		assert_true(rig.totals.track.instructions >= at_hand * 9 / 10);
		rig_close(&rig);
		model_destroy(trace);
	}
}

TEST(damage_loses_only_what_lies_before_the_next_psb)
{
	FOR_EACH_SEED(seed, 32)
	{
		struct model_trace *trace =
			model_run(seed, seed * 37 % MODEL_FEATURES, 4 * INSTRUCTIONS);
		uint8_t *middle = trace->bytes.data + trace->bytes.size / 2;
		const uint8_t *psb = pt_find_psb(middle, trace->bytes.size / 2);
		REQUIRE(psb);
		memset(middle + (psb - middle) - 100, 0xc9, 40);
		struct rig rig;
		decode(&rig, trace, (struct feeding){2, 2000, 0, 0});
		assert_true(rig_count(&rig, "gap lost") > 0);
		size_t kept = trace->addresses.size / 4 / sizeof(uint64_t) * sizeof(uint64_t);
		assert_in_range(rig.addresses.size, trace->addresses.size * 4 / 5,
				trace->addresses.size - 1);
		assert_memory_equal(rig.addresses.data, trace->addresses.data, kept);
		assert_memory_equal(rig.addresses.data + rig.addresses.size - kept,
				    trace->addresses.data + trace->addresses.size - kept, kept);
		rig_close(&rig);
		model_destroy(trace);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(agrees_with_the_model_and_libipt),
		cmocka_unit_test(cuts_and_threads_change_nothing),
		cmocka_unit_test(missing_code_is_a_gap_and_the_rest_is_right),
		cmocka_unit_test(damage_loses_only_what_lies_before_the_next_psb),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
