/* Searching and numbering a stream's flow, against a plain list of what it executed. */
#include <string.h>
#include <sys/mman.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "gdb/btrace_blocks.h"
#include "gdb/flow_search.h"
#include "gdb/flow_target.h"
#include "gdb/function_segments.h"
#include "gdb/server.h"
#include "gdb/stack_window.h"
#include "support/trail_builder.h"
#include "trail/chunks.h"
#include "trail/testing.h"

enum {
	BLOCKS = 60,
	RUNS = 6000,
	BLOCK_LENGTH = 6,
	INSTRUCTION_SIZE = 4,
	CHUNK_RUNS = 40,
	SIGNAL_NUMBER = 10,
};

struct executed {
	uint64_t address;
	bool follows_signal;
	bool ends_segment;
};

struct model {
	struct trail_builder *builder;
	struct trail *trail;
	struct flow_span span;
	struct executed at[RUNS * BLOCK_LENGTH + 2]; /* by position */
	unsigned seed;
};

static uint32_t pick(struct model *model, uint64_t count)
{
	return (uint32_t)((uint64_t)rand_r(&model->seed) % count);
}

static uint64_t address_of(uint32_t block, uint32_t instruction)
{
	return 0x10000 + block * 0x100 + instruction * INSTRUCTION_SIZE;
}

static enum trail_ending ending_of(uint32_t block)
{
	const enum trail_ending endings[] = {TRAIL_ENDING_INDIRECT_JUMP, TRAIL_ENDING_INDIRECT_CALL,
					     TRAIL_ENDING_RETURN};
	return endings[block % ARRAY_LENGTH(endings)];
}

/* The blocks in use drift, so that most chunks lack any one of them. */
static int make_model(void **state)
{
	struct model *model = calloc(1, sizeof(*model));
	model->seed = 5;
	struct trail_builder *builder = model->builder = builder_create();
	builder_chunk_limit(builder, CHUNK_RUNS);
	uint32_t space = builder_space(builder, 0);
	for (uint32_t i = 0; i < BLOCKS; i++)
		builder_simple_block(builder, space, address_of(i, 0), BLOCK_LENGTH, ending_of(i));
	uint32_t stream = builder_stream(builder, space, 9, 9, "test");

	uint64_t index = 1;
	for (uint32_t run = 0; run < RUNS; run++) {
		uint32_t block = (run / 100 + pick(model, 3)) % BLOCKS;
		uint32_t count = 1 + pick(model, BLOCK_LENGTH);
		if (run && (pick(model, 900) == 0 || run == 20 * CHUNK_RUNS)) {
			model->at[index].follows_signal = true;
			builder_event(
				builder, stream,
				(struct trail_event){.kind = TRAIL_EVENT_SIGNAL,
						     .signal = {SIGNAL_NUMBER, .pc = 0x10000,
								.handler = address_of(block, 0)}});
		}
		builder_run_part(builder, stream, block, count);
		for (uint32_t i = 0; i < count; i++)
			model->at[index++].address = address_of(block, i);
		model->at[index - 1].ends_segment =
			count == BLOCK_LENGTH && ending_of(block) != TRAIL_ENDING_INDIRECT_JUMP;
	}
	model->trail = builder_open(builder);
	model->span = (struct flow_span){stream, 1, {.index = index - 1}};
	*state = model;
	return 0;
}

static int destroy_model(void **state)
{
	struct model *model = *state;
	builder_destroy(model->builder);
	free(model);
	return 0;
}

static bool breaks_at(const struct stop_points *points, uint64_t address)
{
	for (size_t i = 0; i < points->count; i++)
		if (points->items[i].address == address)
			return true;
	return false;
}

/* Goes one place at a time. */
static struct flow_arrival expect(const struct model *model, struct flow_place at,
				  const struct resumption *how)
{
	for (bool moves = how->steps || how->backwards || at.at_signal;; moves = true) {
		bool has_signal = model->at[at.index].follows_signal;
		if (moves && how->backwards && has_signal && !at.at_signal)
			at.at_signal = true;
		else if (moves && how->backwards)
			at = (struct flow_place){.index = at.index - 1};
		else if (moves && at.at_signal)
			at.at_signal = false;
		else if (moves)
			at = (struct flow_place){
				at.index + 1, .at_signal = model->at[at.index + 1].follows_signal};

		if (at.index < model->span.first)
			return (struct flow_arrival){{.index = 1}, .kind = STOP_HISTORY_BEGIN};
		if (at.index > model->span.last.index)
			return (struct flow_arrival){model->span.last, .kind = STOP_HISTORY_END};
		if (how->steps && (how->backwards || !at.at_signal))
			return (struct flow_arrival){at, .kind = STOP_STEPPED};
		if (at.at_signal && (how->steps || !how->points->passed_signals))
			return (struct flow_arrival){at, .kind = STOP_SIGNAL};
		if (!at.at_signal && breaks_at(how->points, model->at[at.index].address))
			return (struct flow_arrival){at, .kind = STOP_BREAKPOINT};
	}
}

static void test_moves_stop_where_a_plain_walk_does(void **state)
{
	struct model *model = *state;
	struct flow_search *search = NULL;
	assert_null(flow_search_create(model->trail, &search));
	struct flow_place place = {.index = 1};
	size_t skipped = 0;
	for (int round = 0; round < 4000; round++) {
		struct stop_point items[2];
		struct stop_points points = {items, pick(model, 3),
					     .passed_signals = (uint64_t)pick(model, 2)
							       << (SIGNAL_NUMBER - 1)};
		for (size_t i = 0; i < points.count; i++)
			items[i] = (struct stop_point){
				.address =
					address_of(pick(model, BLOCKS), pick(model, BLOCK_LENGTH))};
		struct resumption how = {
			.backwards = pick(model, 2), .steps = pick(model, 2), .points = &points};
		struct flow_arrival wanted = expect(model, place, &how);
		struct flow_arrival found;
		assert_null(flow_search_run(search, &model->span, place, &how, NULL, &found));
		assert_int_equal(found.kind, wanted.kind);
		assert_int_equal(found.place.index, wanted.place.index);
		assert_int_equal(found.place.at_signal, wanted.place.at_signal);
		skipped += found.chunks_skipped;
		place = found.place;
	}
	assert_true(skipped > 10000);
	flow_search_destroy(search);
}

static void test_a_breakpoint_that_is_never_met_walks_one_chunk(void **state)
{
	struct model *model = *state;
	struct flow_search *search = NULL;
	assert_null(flow_search_create(model->trail, &search));
	struct stop_point inside_an_instruction = {.address = address_of(3, 1) + 1};
	struct stop_points points = {&inside_an_instruction, 1, .passed_signals = UINT64_MAX};
	struct flow_arrival found;
	assert_null(flow_search_run(search, &model->span, model->span.last,
				    &(struct resumption){.backwards = true, .points = &points},
				    NULL, &found));
	size_t chunks = 0;
	trail_flow_chunks(model->trail, model->span.stream, &chunks);
	assert_int_equal(found.kind, STOP_HISTORY_BEGIN);
	assert_true(found.chunks_skipped + 2 >= chunks && chunks >= RUNS / CHUNK_RUNS);
	flow_search_destroy(search);
}

static void test_segments_start_after_calls_and_returns(void **state)
{
	struct model *model = *state;
	struct symbols *symbols = NULL;
	struct function_segments *segments = NULL;
	assert_null(symbols_create(model->trail, NULL, &symbols));
	assert_null(segments_create(model->trail, symbols, model->span.stream, &segments));
	for (bool is_done = false; !is_done;)
		assert_null(segments_count(segments, 1000, &is_done));

	uint64_t number = 0;
	uint64_t found = 0;
	for (uint64_t index = 1; index <= model->span.last.index; index++) {
		if (index == 1 || model->at[index - 1].ends_segment) {
			assert_null(segments_start(segments, ++number, &found));
			assert_int_equal(found, index);
		}
		assert_null(segments_through(segments, index, &found));
		assert_int_equal(found, number);
	}
	assert_null(segments_start(segments, number + 1, &found));
	assert_int_equal(found, model->span.last.index + 1);
	segments_destroy(segments);
	symbols_destroy(symbols);
}

static void test_windows_give_the_trackers_stacks(void **state)
{
	struct model *model = *state;
	struct symbols *symbols = NULL;
	struct stacks *stacks = NULL;
	struct stack_windows *windows = NULL;
	assert_null(symbols_create(model->trail, NULL, &symbols));
	assert_null(stacks_create(model->trail, symbols, NULL, &stacks));
	assert_null(stack_windows_create(model->trail, symbols, &windows));
	for (int round = 0; round < 30; round++) {
		uint64_t end = model->span.last.index + 1;
		struct trail_position at = {model->span.stream, round ? 1 + pick(model, end) : end};
		struct call_stack stack;
		const struct stack_node *node = NULL;
		assert_null(stacks_at(stacks, at, &stack));
		assert_null(stack_windows_at(windows, at, &node));
		size_t depth = 0;
		for (; node && depth < stack.depth; node = stack_node_caller(node), depth++) {
			assert_ptr_equal(node->frame.function, stack.frames[depth].function);
			assert_int_equal(node->frame.entered.index,
					 stack.frames[depth].entered.index);
		}
		assert_true(!node && depth == stack.depth);
		call_stack_release(&stack);
	}
	stack_windows_destroy(windows);
	stacks_destroy(stacks);
	symbols_destroy(symbols);
}

static void test_btrace_blocks_expand_to_the_newest_instructions(void **state)
{
	struct model *model = *state;
	for (int round = 0; round < 50; round++) {
		uint64_t now = 1 + pick(model, model->span.last.index);
		uint64_t first = now - pick(model, now < 300 ? now : 300);
		struct btrace_window window = {
			{model->span.stream, first, now}, model->at[now].address, .blocks_max = 50};
		AUTO_RSP_BUFFER struct rsp_buffer xml = {0};
		assert_null(btrace_write(model->trail, &window, &xml));
		size_t blocks = 0;
		for (char *next = xml.data; (next = strstr(next, "begin=\"")); blocks++) {
			uint64_t begin = strtoull(next + strlen("begin=\""), &next, 16);
			uint64_t end = strtoull(next + strlen("\" end=\""), &next, 16);
			for (; end >= begin; end -= INSTRUCTION_SIZE)
				assert_int_equal(end, model->at[now--].address);
		}
		assert_true(now + 1 >= first && blocks <= window.blocks_max);
		assert_true(now + 1 == first || blocks == window.blocks_max);
	}
}

/* Whether the last of the packets, one to a line, got an answer that is no error. */
static bool serve_lines(struct target *target, const char *lines, size_t size)
{
	AUTO_RSP_BUFFER struct rsp_buffer framed = {0};
	for (struct rsp_scanner in = {lines, size, false}; in.left;) {
		struct rsp_scanner line = rsp_get_field(&in, '\n');
		rsp_encode(&framed, line.next, line.left);
	}
	AUTO_CLOSE int input = memfd_create("requests", 0);
	AUTO_CLOSE int output = memfd_create("replies", 0);
	assert_int_equal(pwrite(input, framed.data, framed.size, 0), framed.size);
	assert_null(gdb_serve(target, input, output, NULL, &(bool){false}));

	size_t length = (size_t)lseek(output, 0, SEEK_END);
	AUTO_FREE char *replies = calloc(1, length + 1);
	assert_int_equal(pread(output, replies, length, 0), length);
	const char *last = memrchr(replies, '$', length);
	return last && last[1] != 'E' && last[1] != '#';
}

static void test_mutated_requests_are_survived(void **state)
{
	static const char *const samples[] = {
		"qBacktrail.history:p9.9\nqBacktrail.count:p9.9\nqBacktrail.calls:p9.9,10,18,1",
		"qBacktrail.instructions:p9.9,100,110\nqBacktrail.lines:p9.9,1,200,5,1",
		"qBacktrail.goto:p9.9,0,80\nqBacktrail.delete:p9.9\nvCont;c\nqBacktrail.save:p9.9\n"
		"qBacktrailSaved:0",
		"Qbtrace-conf:bts:size=0x1\nQbtrace:bts\nqXfer:btrace:read:all:0,99\nvCont;s\n"
		"qXfer:btrace:read:new:0,99\nQbtrace:off",
		"Z0,10104,1\nbc\nbs\ng\nm10100,40\nqBacktrail.functions:p9.9\nm42545200000000,80",
	};
	struct model *model = *state;
	struct symbols *symbols = NULL;
	struct target *target = NULL;
	assert_null(symbols_create(model->trail, NULL, &symbols));
	assert_null(flow_target_create(model->trail, symbols, (struct target_start){0}, &target));
	for (size_t i = 0; i < ARRAY_LENGTH(samples); i++) {
		size_t size = strlen(samples[i]);
		assert_true(serve_lines(target, samples[i], size));
		for (int round = 0; round < 100; round++) {
			AUTO_FREE char *mutant = strdup(samples[i]);
			mutant[pick(model, size)] = "01f9,:"[pick(model, 6)];
			mutant[pick(model, size)] = "01f9,:"[pick(model, 6)];
			serve_lines(target, mutant, size);
		}
	}
	target->ops->destroy(target);
	symbols_destroy(symbols);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_moves_stop_where_a_plain_walk_does),
		cmocka_unit_test(test_a_breakpoint_that_is_never_met_walks_one_chunk),
		cmocka_unit_test(test_segments_start_after_calls_and_returns),
		cmocka_unit_test(test_windows_give_the_trackers_stacks),
		cmocka_unit_test(test_btrace_blocks_expand_to_the_newest_instructions),
		cmocka_unit_test(test_mutated_requests_are_survived),
	};
	return cmocka_run_group_tests(tests, make_model, destroy_model);
}
