/* The export against the list of addresses that the trail was built from. */
#include "base/cleanup.h"
#include "export/export.h"
#include "support/oracle_pipe.h"
#include "support/trail_builder.h"

enum {
	STREAMS = 2,
	BLOCKS = 20,
	LENGTH = 200000,
	INSTRUCTION_SIZE = 4
};

static uint64_t expected[STREAMS][LENGTH + TRAIL_BLOCK_INSTRUCTIONS_MAX];

static void fill_stream(struct trail_builder *builder, uint32_t index, unsigned *seed)
{
	uint32_t space = builder_space(builder, 0);
	uint32_t blocks[BLOCKS];
	uint64_t base = UINT64_C(0x7f0000000000) * (index + 1);
	for (uint32_t i = 0; i < BLOCKS; i++)
		blocks[i] = builder_simple_block(builder, space, base + i * 0x1000, 1 + 13 * i,
						 TRAIL_ENDING_INDIRECT_JUMP);
	uint32_t stream = builder_stream(builder, space, 10 + index, 10 + index, "test");
	for (size_t used = 0; used < LENGTH;) {
		uint32_t block = (uint32_t)rand_r(seed) % BLOCKS;
		uint32_t count = 1 + (uint32_t)rand_r(seed) % (1 + 13 * block);
		builder_run_part(builder, stream, blocks[block], count);
		for (uint32_t i = 0; i < count; i++)
			expected[index][used++] = base + block * 0x1000 + i * INSTRUCTION_SIZE;
	}
}

static void fail_on_damage(void *context, struct trail_error *error)
{
	(void)context;
	fail_msg("%s", trail_error_message(error));
}

static uint64_t reported;

static void note_progress(uint64_t instructions)
{
	reported += instructions;
}

static void any_ranges_give_their_addresses(void **state)
{
	(void)state;
	unsigned seed = 1;
	struct trail_builder *builder = builder_create();
	for (uint32_t i = 0; i < STREAMS; i++) {
		/* One stream has many chunks, and the other a chunk larger than the buffer. */
		builder_chunk_limit(builder, i ? 10000 : 50);
		fill_stream(builder, i, &seed);
	}
	const struct trail *trail = builder_open(builder);

	for (int round = 0; round < 40; round++) {
		struct selection_range ranges[STREAMS];
		for (uint32_t i = 0; i < STREAMS; i++) {
			uint64_t from = round ? 1 + (uint64_t)rand_r(&seed) % LENGTH : 1;
			uint64_t length =
				round ? (uint64_t)rand_r(&seed) % (LENGTH + 1 - from) : LENGTH;
			ranges[i] = (struct selection_range){i + 1, from,
							     from + (round == 1 ? 0 : length)};
		}
		AUTO_FREE char *bytes = NULL;
		size_t size = 0;
		struct export_job job = {trail, .selection = &(struct selection){ranges, STREAMS},
					 .out = open_memstream(&bytes, &size),
					 .damage = fail_on_damage, .progress = note_progress};
		reported = 0;
		assert_null(export_addresses(&job));
		assert_int_equal(fclose(job.out), 0);

		size_t sizes[] = {(ranges[0].to - ranges[0].from) * 8,
				  (ranges[1].to - ranges[1].from) * 8};
		assert_int_equal(size, sizes[0] + sizes[1]);
		assert_int_equal(job.instructions * 8, size);
		assert_int_equal(reported, job.instructions);
		assert_memory_equal(bytes, &expected[0][ranges[0].from - 1], sizes[0]);
		assert_memory_equal(bytes + sizes[0], &expected[1][ranges[1].from - 1], sizes[1]);
	}
	builder_destroy(builder);
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(any_ranges_give_their_addresses)};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
