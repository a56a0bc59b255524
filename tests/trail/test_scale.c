/* Trails large enough to split chunks and the index, and to overflow the code cache. */
#include "files.h"
#include "support/trail_builder.h"
#include "testing.h"
#include "trail/reader.h"

TEST(a_long_chain_of_forks_inherits_code)
{
	enum {
		PROCESSES = 5000
	};
	char name[300] = "";
	memset(name, 'n', sizeof(name) - 1);
	struct trail_builder *builder = builder_create();
	uint32_t stream = builder_stream(builder, builder_space(builder, 0), 1, 1, name);
	for (uint32_t pid = 1; pid < PROCESSES; pid++) {
		builder_run(builder, stream, builder_simple_block(builder, pid, pid << 4, 1, 0));
		stream = builder_child(builder, stream, pid + 1, pid + 1, name);
	}
	for (uint32_t block = 0; block < PROCESSES - 1; block++)
		builder_run(builder, stream, block);

	struct trail *trail = builder_open(builder);
	AUTO_BYTES struct bytes_out file = file_load(builder_path(builder));
	assert_int_equal(file_find_chunk(&file, CHUNK_INDEX, 1).type, CHUNK_INDEX);
	assert_true(trail_info(trail)->complete);
	assert_int_equal(trail_stream_count(trail), PROCESSES);

	struct trail_cursor *cursor = NULL;
	succeeds(trail_cursor_create_at_end(trail, stream, &cursor));
	for (uint32_t pid = PROCESSES - 1; pid > 0; pid--) {
		const struct trail_step *step = NULL;
		succeeds(trail_cursor_prev(cursor, &step));
		assert_int_equal(step->address, pid << 4);
	}
	trail_cursor_destroy(cursor);
	builder_destroy(builder);
}

static size_t cached_chunks(const struct trail *trail)
{
	struct entry_range code = catalog_of_type(trail, CHUNK_CODE);
	size_t count = 0;
	for (size_t i = 0; i < code.count; i++)
		count += code.entries[i].page != NULL;
	return count;
}

TEST(code_loads_lazily_and_leaves_the_cache_unless_pinned)
{
	enum {
		BLOCKS = 70000
	}; /* of 1.3 kB each */
	struct trail_builder *builder = builder_create();
	uint32_t space = builder_space(builder, 0);
	for (uint64_t i = 0; i < BLOCKS; i++)
		builder_simple_block(builder, space, i << 10, TRAIL_BLOCK_INSTRUCTIONS_MAX, 0);
	struct trail *trail = builder_open(builder);

	struct space_code *keeper = NULL;
	const struct trail_block *kept = NULL;
	succeeds(space_code_open(trail, space, &keeper));
	succeeds(space_code_block(keeper, 1, &kept));
	assert_int_equal(cached_chunks(trail), 1);

	struct space_code *code = NULL;
	succeeds(space_code_open(trail, space, &code));
	for (uint32_t i = 0; i < 2 * BLOCKS; i += 100) {
		const struct trail_block *block = NULL;
		succeeds(space_code_block(code, i % BLOCKS, &block));
		assert_int_equal(block->address, (uint64_t)(i % BLOCKS) << 10);
		space_code_unpin(code);
	}
	assert_true(cached_chunks(trail) < catalog_of_type(trail, CHUNK_CODE).count);
	assert_int_equal(kept->address, 1 << 10);
	space_code_close(code);
	space_code_close(keeper);
	builder_destroy(builder);
}

TEST(many_events_at_one_position_span_chunks)
{
	enum {
		EVENTS = 10000
	};
	struct trail_builder *builder = builder_create();
	uint32_t stream = builder_stream(builder, builder_space(builder, 0), 1, 1, "");
	for (uint32_t i = 0; i < EVENTS; i++)
		builder_event(
			builder, stream,
			(struct trail_event){.kind = TRAIL_EVENT_SYSCALL, .syscall.number = i});

	struct trail_cursor *cursor = NULL;
	succeeds(trail_cursor_create_at_end(builder_open(builder), stream, &cursor));
	for (uint32_t i = EVENTS; i-- > 0;) {
		const struct trail_step *step = NULL;
		succeeds(trail_cursor_prev(cursor, &step));
		assert_int_equal(step->event->syscall.number, i);
	}
	assert_true(catalog_of_type(builder_open(builder), CHUNK_EVENTS).count > 1);
	trail_cursor_destroy(cursor);
	builder_destroy(builder);
}

TEST(millions_of_filtered_gaps_are_counted_but_not_kept)
{
	enum {
		GAPS = 2500000
	};
	struct trail_builder *builder = builder_create();
	uint32_t space = builder_space(builder, 0);
	uint32_t block = builder_simple_block(builder, space, 0x1000, 1, 0);
	uint32_t id = builder_stream(builder, space, 1, 1, "");
	builder_chunk_limit(builder, 100000);
	for (uint32_t i = 0; i < GAPS; i++) {
		builder_run(builder, id, block);
		builder_event(builder, id,
			      (struct trail_event){.kind = TRAIL_EVENT_GAP,
						   .gap.reason = TRAIL_GAP_FILTERED});
	}

	builder_flush(builder);
	for (int indexed = 0; indexed < 2; indexed++) {
		struct trail *trail = NULL;
		succeeds(trail_open(indexed ? builder_finish(builder) : builder_path(builder),
				    &trail));
		const struct trail_stream *stream = trail_stream_find(trail, id);
		assert_int_equal(trail_info(trail)->gaps, GAPS);
		assert_in_range(stream->landmark_count, 13, GAPS / 100);
		assert_int_equal(trail_landmark_at(stream, 2 + 9)->position.index, 11);
		assert_int_equal(
			trail_landmark_at(stream, stream->landmark_count - 1)->position.index,
			stream->end);
		struct gap_counts counts;
		succeeds(trail_count_gaps(trail, (struct trail_position){id, 5}, 1000005, &counts));
		assert_int_equal(counts.all, 1000000);
		trail_close(trail);
	}
	builder_destroy(builder);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_long_chain_of_forks_inherits_code),
		cmocka_unit_test(code_loads_lazily_and_leaves_the_cache_unless_pinned),
		cmocka_unit_test(millions_of_filtered_gaps_are_counted_but_not_kept),
		cmocka_unit_test(many_events_at_one_position_span_chunks),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
