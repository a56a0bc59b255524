/* A trail in format version 1 must read the same in every later release. The file was made by
 * build_sample(), and is never made again. */
#include <stdio.h>

#include "model.h"

#define LOOPS 100
#define MAIN 0x401000
#define LEAF 0x402000

static const uint64_t registers[] = {1, UINT64_MAX, 0x7ffc00000000};
static const uint8_t main_bytes[] = {0x48, 0x89, 0xc7, 0x48, 0xff, 0xc0, 0xe8, 0xf5, 0x0f, 0, 0};

static const struct trail_event events[] = {
	{TRAIL_EVENT_EXEC, {1, 1}, 3, "/bin/sample", {{0}}},
	{TRAIL_EVENT_MAP, {1, 1}, 4, "/bin/sample", .map = {MAIN, 0x2000, 0x1000, 1}},
	{TRAIL_EVENT_SYSCALL,
	 {1, 7},
	 20,
	 "in.txt",
	 .syscall = {TRAIL_ISA_X86_64, 257, {(uint64_t)-100, 2, 3, 4, 5, 6}, 0}},
	{TRAIL_EVENT_SYSCALL_RESULT, {1, 7}, 21, "", .syscall = {TRAIL_ISA_X86_64, 257, {0}, -2}},
	{TRAIL_EVENT_SIGNAL, {1, 8}, 30, "", .signal = {10, -6, 0, MAIN + 3, LEAF, 0, NULL}},
	{TRAIL_EVENT_SIGNAL_RETURN, {1, 8}, 31, "", .signal.pc = MAIN + 3},
	{TRAIL_EVENT_UNMAP, {1, 100}, 130, "", .map = {0x7000, 0x1000, 0, 0}},
	{TRAIL_EVENT_GAP, {1, 301}, 330, "not wanted", .gap.reason = TRAIL_GAP_FILTERED},
	{TRAIL_EVENT_MARK, {1, 400}, 430, "a note", {{0}}},
	{TRAIL_EVENT_SIGNAL, {1, 612}, 700, "", .signal = {11, 1, 8, LEAF, 0, 3, registers}},
	{TRAIL_EVENT_EXIT, {1, 612}, 701, "", .exit = {true, 0, 11}},
};

static struct trail_builder *build_sample(void)
{
	struct trail_builder *builder = builder_create();
	struct trail_module module = {0, "/bin/sample", 12345, 678, 4, {0xde, 0xad, 0xbe, 0xef}};
	struct trail_block block = {MAIN,
				    0x1000,
				    main_bytes,
				    (const uint8_t *)"\3\3\5",
				    builder_module(builder, &module),
				    2,
				    sizeof(main_bytes),
				    3,
				    TRAIL_ISA_X86_64,
				    TRAIL_ENDING_CALL};
	uint32_t space = builder_space(builder, 0);
	uint32_t caller = builder_block(builder, space, &block);
	uint32_t leaf = builder_simple_block(builder, space, LEAF, 3, TRAIL_ENDING_RETURN);
	uint32_t filler = builder_simple_block(builder, space, 0x403000, 64, TRAIL_ENDING_JUMP);

	uint32_t stream = builder_stream(builder, space, 100, 100, "sample");
	for (int i = 0; i < LOOPS; i++) {
		builder_run(builder, stream, caller);
		builder_run(builder, stream, leaf);
		if (i == LOOPS / 2)
			builder_flush(builder);
	}
	uint32_t child = builder_child(builder, stream, 101, 101, "child");
	builder_run(builder, child, leaf);
	builder_exit(builder, child, 7);
	builder_run_part(builder, stream, filler, 8);
	builder_run(builder, stream, caller);
	for (size_t i = 0; i < ARRAY_LENGTH(events); i++)
		builder_event(builder, stream, events[i]);
	return builder;
}

static void check_facts(const struct trail *trail)
{
	const struct trail_info *info = trail_info(trail);
	assert_true(info->complete && !info->damaged);
	assert_int_equal(info->parts, 15);
	assert_int_equal(info->isa, 1);
	assert_int_equal(info->started, UINT64_C(1700000000000000000));
	assert_string_equal(info->source, "builder");
	assert_string_equal(info->command[1], "--flag");
	assert_null(info->command[2]);
	assert_int_equal(info->instructions, 614);
	assert_int_equal(info->duration, 701);
	assert_int_equal(info->gaps, 1);
	assert_int_equal(info->exit->exit.signal, 11);

	const struct trail_module *module = trail_module_at(trail, 0);
	assert_string_equal(module->path, "/bin/sample");
	assert_true(module->file_size == 12345 && module->modified == 678 &&
		    module->build_id_size == 4);
	assert_memory_equal(module->build_id, "\xde\xad\xbe\xef", 4);

	assert_string_equal(trail_stream_at(trail, 0)->program, "/bin/sample");
	assert_int_equal(trail_stream_at(trail, 0)->fatal_signal->signal.registers[1], UINT64_MAX);
	const struct trail_stream *child = trail_stream_at(trail, 1);
	assert_true(child->pid == 101 && child->parent_pid == 100 &&
		    child->origin == TRAIL_ORIGIN_FORK);
	assert_true(child->parent.stream == 1 && child->parent.index == 601);
	assert_string_equal(child->name, "child");
	assert_int_equal(child->exit->exit.code, 7);
}

static uint64_t address_at(uint64_t index)
{
	static const uint64_t loop[] = {MAIN, MAIN + 3, MAIN + 6, LEAF, LEAF + 4, LEAF + 8};
	if (index <= 600)
		return loop[(index - 1) % 6];
	return index <= 608 ? 0x403000 + 4 * (index - 601) : loop[index - 609];
}

static void check_content(const struct trail *trail)
{
	check_facts(trail);
	struct trail_cursor *cursor = NULL;
	const struct trail_step *step = NULL;
	succeeds(trail_cursor_create(trail, (struct trail_position){1, 1}, &cursor));
	size_t seen = 0;
	do {
		succeeds(trail_cursor_next(cursor, &step));
		if (step->kind == TRAIL_STEP_RUN)
			assert_int_equal(step->address, address_at(step->position.index));
		else if (step->event && step->event->kind > TRAIL_EVENT_CONTEXT)
			REQUIRE(seen < ARRAY_LENGTH(events) &&
				events_equal(&events[seen++], step->event));
	} while (step->kind != TRAIL_STEP_END);
	assert_int_equal(seen, ARRAY_LENGTH(events));

	succeeds(trail_cursor_seek(cursor, (struct trail_position){1, 609}, TRAIL_AFTER_EVENTS));
	succeeds(trail_cursor_next(cursor, &step));
	const struct trail_block *block = step->block;
	assert_true(block->module == 1 && block->module_offset == 0x1000 && block->generation == 2);
	assert_true(block->isa == 1 && block->ending == 4 && block->size == sizeof(main_bytes));
	assert_memory_equal(block->bytes, main_bytes, sizeof(main_bytes));

	succeeds(trail_cursor_seek(cursor, (struct trail_position){2, 1}, TRAIL_AFTER_EVENTS));
	succeeds(trail_cursor_next(cursor, &step));
	assert_true(step->address == LEAF && step->space == 2 && step->block_number == 1);
	trail_cursor_destroy(cursor);
}

TEST(the_committed_trail_reads_as_ever)
{
	struct trail *trail = NULL;
	succeeds(trail_open(DATA_DIR "/version-1.trail", &trail));
	succeeds(trail_verify(trail));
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
