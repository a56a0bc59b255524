#include <pthread.h>

#include "agent/changes.h"
#include "base/cleanup.h"
#include "fuzz/agent_targets.h"
#include "trail/testing.h"

enum {
	PC = 0x400,
	THREADS = 4,
	HITS_PER_THREAD = 5000
};

/* Collects as many bytes as the toy's seed. */
static const uint8_t sized_by_seed[] = {8, 0, AGENT_OP_CONST16, 0x10,	     0, AGENT_OP_REG,
					0, 0, AGENT_OP_TRACE,	AGENT_OP_END};

static struct agent_experiment *start(uint64_t size, bool circular,
				      struct agent_tracepoint tracepoint, const uint8_t *actions,
				      size_t actions_size)
{
	struct agent_experiment *experiment = calloc(1, agent_experiment_size(size));
	REQUIRE(experiment);
	agent_experiment_init(experiment, size, circular);
	tracepoint.address = PC;
	tracepoint.number = 7;
	tracepoint.enabled = true;
	assert_true(agent_experiment_store(experiment, actions, actions_size,
					   &tracepoint.at_hit.expressions));
	assert_true(agent_experiment_define(experiment, &(struct agent_variable){.number = 1}));
	assert_true(agent_experiment_add(experiment, &tracepoint));
	agent_experiment_start(experiment);
	return experiment;
}

static void hit(struct agent_experiment *experiment, uint64_t seed, uint64_t instruction)
{
	struct toy toy;
	toy_start(&toy, seed, false);
	agent_hit(experiment, &toy.machine, &(struct agent_place){PC, seed, instruction},
		  &(struct agent_stepping){0});
}

/* Checks that the frames are the latest up to `last`, each with its seed's bytes. */
static void check_latest(const struct agent_experiment *experiment, uint64_t last)
{
	struct agent_bytes runs[2], blocks;
	struct agent_frame frame;
	struct agent_block block;
	const uint8_t *data;
	uint64_t next = last + 1 - experiment->ring.frames;
	REQUIRE(agent_frame_runs(experiment, agent_experiment_size(experiment->ring.size), runs));
	for (size_t i = 0; i < 2; i++)
		while (runs[i].size) {
			REQUIRE(agent_take_frame(&runs[i], &frame, &blocks));
			assert_int_equal(frame.place.instruction, next++);
			uint64_t read = 0, seed = frame.place.stream;
			for (; agent_take_block(&blocks, &block, &data); read += block.size) {
				assert_int_equal(block.key, TOY_MEMORY_START + read);
				for (size_t at = 0; at < block.size; at++)
					REQUIRE(data[at] == (uint8_t)(block.key + at + seed));
			}
			assert_int_equal(read, seed < TOY_MEMORY_SIZE ? seed : TOY_MEMORY_SIZE);
		}
	assert_int_equal(next, last + 1);
}

TEST(test_circular_buffer_keeps_the_latest)
{
	for (uint64_t seed = 1, round = 0; round < 200; round++) {
		uint64_t most = 1 + random_below(&seed, 200), largest = 48 + agent_padded(most);
		uint64_t size = largest + random_below(&seed, 1500);
		AUTO_FREE struct agent_experiment *experiment =
			start(size, true, (struct agent_tracepoint){0}, sized_by_seed,
			      sizeof(sized_by_seed));
		for (uint64_t i = 1; i <= 100; i++) {
			hit(experiment, random_below(&seed, most + 1), i);
			assert_int_equal(experiment->ring.created, i);
			check_latest(experiment, i);
			/* It wastes less than a frame at the end, and one before the oldest. */
			assert_true(experiment->ring.frames == i ||
				    (experiment->ring.frames + 2) * largest > size);
		}
	}
}

TEST(test_full_buffer_stops_and_keeps_whole_frames)
{
	for (int circular = 0; circular < 2; circular++) {
		AUTO_FREE struct agent_experiment *experiment =
			start(300, circular, (struct agent_tracepoint){0}, sized_by_seed,
			      sizeof(sized_by_seed));
		hit(experiment, 40, 1);
		hit(experiment, 40, 2);
		hit(experiment, circular ? 300 : 100, 3);
		hit(experiment, 1, 4);
		assert_int_equal(experiment->status, AGENT_BUFFER_FULL);
		assert_int_equal(experiment->ring.frames, 2);
		check_latest(experiment, 2);
	}
}

TEST(test_long_range_is_split_and_ends_with_the_memory)
{
	AUTO_FREE struct agent_experiment *experiment = start(
		1 << 20, false, (struct agent_tracepoint){0}, sized_by_seed, sizeof(sized_by_seed));
	hit(experiment, 70000, 1);
	hit(experiment, UINT64_C(1) << 60, 2);
	assert_int_equal(experiment->ring.frames, 2);
	check_latest(experiment, 2);
}

TEST(test_pass_count_waits_for_the_last_step)
{
	AUTO_FREE struct agent_experiment *experiment = start(
		4096, false, (struct agent_tracepoint){.pass_count = 2, .step_count = 3}, NULL, 0);
	struct toy toy;
	struct agent_stepping stepping = {0};
	struct agent_place place = {.pc = PC};
	toy_start(&toy, 0, false);
	for (int pass = 0; pass < 2; pass++) {
		assert_int_equal(agent_hit(experiment, &toy.machine, &place, &stepping), 3);
		for (uint64_t left = 3; left--;) {
			assert_true(agent_experiment_running(experiment));
			assert_int_equal(agent_step(experiment, &toy.machine, &place, &stepping),
					 left);
		}
	}
	assert_int_equal(experiment->status, AGENT_PASS_COUNT);
	assert_int_equal(experiment->stopping_tracepoint, 7);
	assert_int_equal(experiment->ring.frames, 8);
}

TEST(test_registers_come_back_from_their_changes)
{
	AUTO_FREE struct agent_experiment *experiment = calloc(1, sizeof(*experiment));
	REQUIRE(experiment);
	enum {
		WORDS = AGENT_CHANGES_BYTES_MAX / 8 + 2
	};
	struct agent_span baselines[200] = {0};
	size_t shrunk = 0;
	for (uint64_t seed = 1, round = 0; round < 2000; round++) {
		uint64_t given[WORDS], stored[WORDS + AGENT_CHANGES_GROWTH / 8], room[WORDS];
		uint32_t size = 8 * random_below(&seed, WORDS + 1);
		for (size_t i = 0; i < WORDS; i++)
			stored[i] = given[i] = random_below(&seed, 4) ? i : random_next(&seed);
		struct agent_block block = {AGENT_BLOCK_REGISTERS, size, 0};
		agent_registers_shrink(experiment, &baselines[random_below(&seed, 200)], &block,
				       stored);
		shrunk += block.size < size;
		struct agent_bytes bytes = {(const uint8_t *)stored, block.size}, cut = bytes;
		REQUIRE(agent_registers_restore(experiment, block.key, &bytes, room));
		assert_int_equal(bytes.size, size);
		assert_memory_equal(bytes.start, given, size);
		cut.size--;
		assert_true(!block.key ||
			    !agent_registers_restore(experiment, block.key, &cut, room));
	}
	/* Not all, since the room for baselines runs out. */
	assert_in_range(shrunk, 500, 1900);
}

static void *hit_often(void *experiment)
{
	for (int i = 0; i < HITS_PER_THREAD; i++)
		hit(experiment, 0, 0);
	return NULL;
}

TEST(test_threads_lose_nothing)
{
	const uint8_t counts[] = {
		13, 0, AGENT_OP_GETV,	0, 1, AGENT_OP_CONST8, 1, AGENT_OP_ADD, AGENT_OP_SETV,
		0,  1, AGENT_OP_TRACEV, 0, 1, AGENT_OP_END};
	AUTO_FREE struct agent_experiment *experiment =
		start(4 << 20, false, (struct agent_tracepoint){0}, counts, sizeof(counts));
	pthread_t threads[THREADS];
	for (int i = 0; i < THREADS; i++)
		REQUIRE(pthread_create(&threads[i], NULL, hit_often, experiment) == 0);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);

	struct agent_bytes runs[2], blocks;
	struct agent_frame frame;
	struct agent_block block;
	const uint8_t *data;
	REQUIRE(agent_frame_runs(experiment, agent_experiment_size(4 << 20), runs));
	for (uint64_t i = 1; i <= THREADS * HITS_PER_THREAD; i++) {
		REQUIRE(agent_take_frame(runs, &frame, &blocks));
		REQUIRE(agent_take_block(&blocks, &block, &data));
		assert_memory_equal(data, &i, sizeof(i));
	}
}

/* Whatever the program writes over the frames or their bounds, nothing strays outside. */
TEST(test_overwritten_experiment_is_safe_to_read)
{
	size_t size = agent_experiment_size(1000), refused = 0;
	for (uint64_t seed = 1, round = 0; round < 1000; round++) {
		AUTO_FREE struct agent_experiment *experiment =
			start(1000, true, (struct agent_tracepoint){0}, sized_by_seed,
			      sizeof(sized_by_seed));
		for (uint64_t i = 0; i < 30; i++)
			hit(experiment, random_below(&seed, 30), i);
		uint8_t *bytes = round % 2 ? experiment->buffer : (uint8_t *)&experiment->ring;
		for (int i = 0; i < 4; i++)
			bytes[random_below(&seed, round % 2 ? 1000 : sizeof(experiment->ring))] =
				(uint8_t)random_below(&seed, 256);
		struct agent_bytes runs[2] = {0}, whole;
		struct agent_frame frame;
		bool is_sound = agent_frame_runs(experiment, size, runs);
		for (size_t i = 0; i < 2; i++)
			while (agent_take_sound_frame(&runs[i], &frame, &whole))
				assert_in_range(whole.start + whole.size - experiment->buffer, 0,
						1000);
		refused += !is_sound || runs[0].size || runs[1].size;
	}
	assert_in_range(refused, 300, 999);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_circular_buffer_keeps_the_latest),
		cmocka_unit_test(test_full_buffer_stops_and_keeps_whole_frames),
		cmocka_unit_test(test_long_range_is_split_and_ends_with_the_memory),
		cmocka_unit_test(test_pass_count_waits_for_the_last_step),
		cmocka_unit_test(test_registers_come_back_from_their_changes),
		cmocka_unit_test(test_threads_lose_nothing),
		cmocka_unit_test(test_overwritten_experiment_is_safe_to_read),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
