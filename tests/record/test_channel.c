/* What the recorder makes of a code ring and a log, whole and overwritten. */
#include <stdio.h>
#include <unistd.h>

#include "engine/protocol.h"
#include "fuzz/mutants.h"
#include "fuzz/recorder_targets.h"
#include "record/timed_model.h"
#include "trail/flow.h"

#define BLOCKS 3u
#define BLOCK_BYTES (sizeof(struct code_record) + 2 + 3)
#define CODE_AT sizeof(struct channel_input)
#define LOG_AT (CODE_AT + BLOCKS * BLOCK_BYTES)

static void put_word(struct bytes_out *out, uint32_t word)
{
	put_bytes(out, &word, sizeof(word));
}

/* Its text is "abc". */
static void put_record(struct bytes_out *out, enum record_kind kind, const void *body, size_t size)
{
	uint64_t time = out->size;
	put_word(out, RECORD_WORD(kind, RECORD_HEADER_WORDS + size / 4 + 1));
	put_bytes(out, &time, sizeof(time));
	put_bytes(out, body, size);
	put_bytes(out, "abc", 4);
}

#define PUT_RECORD(out, kind, type, ...) \
	put_record(out, kind, &(struct type){__VA_ARGS__}, sizeof(struct type))

/* Runs blocks 0, 2, 1 and 0, which are at 0x1000 times one more than their number. */
static struct bytes_out make_input(uint8_t options, uint8_t before_wrap)
{
	struct bytes_out out = {0};
	put_bytes(&out, &(struct channel_input){options, before_wrap, BLOCKS * BLOCK_BYTES},
		  CODE_AT);
	for (uint64_t i = 1; i <= BLOCKS; i++) {
		struct code_record block = {0x1000 * i, .size = 3, .count = 2,
					    .ending = TRAIL_ENDING_RETURN};
		put_bytes(&out, &block, sizeof(block));
		put_bytes(&out, "\2\1\x66\x90\xc3", 5);
	}
	bool timed = options & CHANNEL_INPUT_TIMED;
	PUT_RECORD(&out, RECORD_TASK, record_task, INT32_MAX, INT32_MAX);
	PUT_RECORD(&out, RECORD_CLOCKS, record_clocks, timed * out.size, 100, 50);
	PUT_RECORD(&out, RECORD_MAP, record_map, 0x1000, 0x3000);
	put_word(&out, FLOW_WORD(0, 2));
	uint32_t stamp[2];
	make_stamp(200, stamp);
	put_bytes(&out, stamp, timed * sizeof(stamp));
	put_word(&out, FLOW_WORD(2, 1));
	PUT_RECORD(&out, RECORD_SYSCALL, record_syscall, {timed * out.size, 300, 90},
		   FLOW_WORD(1, 2), TRAIL_ISA_X86_64, 39);
	PUT_RECORD(&out, RECORD_RESULT, record_result, 7);
	PUT_RECORD(&out, RECORD_SIGNAL, record_signal, .handler = 0x1000, .number = 10);
	if (options & CHANNEL_INPUT_STATE) {
		struct record_bulk bulk = {RECORD_WORD(RECORD_STATE, 5), 4};
		put_bytes(&out, &bulk, sizeof(bulk));
		put_bytes(&out, (uint8_t[]){STATE_PROGRESS, 0, 0, 0}, 4);
		put_bytes(&out, &bulk, sizeof(bulk));
		put_bytes(&out, (uint8_t[]){STATE_END, 0, 'n', 'o'}, 4);
	}
	put_word(&out, FLOW_WORD(0, 2));
	PUT_RECORD(&out, RECORD_PROBE, record_probe, 0x7000, 1);
	PUT_RECORD(&out, RECORD_CONTROL, record_control, 1);
	PUT_RECORD(&out, RECORD_BLOCK_BASE, record_block_base, BLOCKS);
	PUT_RECORD(&out, RECORD_EXIT, record_exit, true, 5);
	REQUIRE(!out.failed);
	return out;
}

static struct trail_error *record(const struct bytes_out *input, struct trail **out)
{
	char path[] = P_tmpdir "/backtrail-test-XXXXXX";
	REQUIRE(close(mkstemp(path)) == 0);
	struct trail_error *failure = channel_record(input->data, input->size, path);
	succeeds(trail_open(path, out));
	unlink(path);
	return failure;
}

static void check_path(const struct trail *trail)
{
	static const uint64_t path[][2] = {{0x1000, 2}, {0x3000, 1}, {0x2000, 2}, {0x1000, 2}};
	struct trail_cursor *cursor = NULL;
	const struct trail_step *step = NULL;
	succeeds(trail_cursor_create(trail, (struct trail_position){1, 1}, &cursor));
	size_t runs = 0;
	while (succeeds(trail_cursor_next(cursor, &step)), step->kind != TRAIL_STEP_END) {
		if (step->kind != TRAIL_STEP_RUN)
			continue;
		REQUIRE(runs < ARRAY_LENGTH(path) && step->address == path[runs][0] &&
			step->count == path[runs][1]);
		assert_memory_equal(step->block->bytes, "\x66\x90\xc3", 3);
		runs++;
	}
	assert_int_equal(runs, ARRAY_LENGTH(path));
	assert_int_equal(trail_info(trail)->exit->exit.code, 5);
	trail_cursor_destroy(cursor);
}

TEST(the_code_ring_may_wrap_anywhere)
{
	for (uint8_t wrap = 0; wrap <= (uint8_t)(BLOCKS * BLOCK_BYTES); wrap++) {
		AUTO_BYTES struct bytes_out input =
			make_input(wrap & (CHANNEL_INPUT_TIMED | CHANNEL_INPUT_STATE), wrap);
		struct trail *trail = NULL;
		succeeds(record(&input, &trail));
		check_path(trail);
		trail_close(trail);
	}
}

static void check_overwritten(size_t at, const void *bytes, size_t size, const char *words)
{
	AUTO_BYTES struct bytes_out input = make_input(0, 0);
	memcpy(input.data + at, bytes, size);
	struct trail *trail = NULL;
	fails(record(&input, &trail), TRAIL_ERROR_CORRUPT, words);
	assert_false(trail_info(trail)->complete);
	trail_close(trail);
}

TEST(an_overwritten_record_is_reported)
{
	static const uint32_t words[] = {
		RECORD_WORD(0, 6),
		RECORD_WORD(RECORD_KINDS, 6),
		RECORD_WORD(RECORD_TASK, 0),
		RECORD_WORD(RECORD_TASK, 5),
		RECORD_WORD(RECORD_TASK, 0xffff),
		RECORD_WORD(RECORD_STATE, 6),
	};
	for (size_t i = 0; i < ARRAY_LENGTH(words); i++)
		check_overwritten(LOG_AT, &words[i], sizeof(*words),
				  "overwrote the recorder's log");
}

TEST(an_overwritten_block_is_reported)
{
	size_t last = LOG_AT - BLOCK_BYTES;
	check_overwritten(last + offsetof(struct code_record, size), "\4", 1, "list of code");
	check_overwritten(last + offsetof(struct code_record, size), "\2", 1, "list of code");
}

TEST(mutants_break_no_promise)
{
	for (uint8_t options = 0; options < (uint8_t)(2 * CHANNEL_INPUT_STATE); options++) {
		AUTO_BYTES struct bytes_out input = make_input(options, options);
		assert_in_range(feed_mutants(fuzz_channel, input.data, input.size, 200), 40, 190);
	}
}

/* With --sample, prints an input for libFuzzer to start from instead. */
int main(int argc, char **argv)
{
	if (argc == 2 && strcmp(argv[1], "--sample") == 0) {
		AUTO_BYTES struct bytes_out input =
			make_input(CHANNEL_INPUT_TIMED | CHANNEL_INPUT_STATE, 0);
		return fwrite(input.data, input.size, 1, stdout) != 1;
	}

	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_code_ring_may_wrap_anywhere),
		cmocka_unit_test(an_overwritten_record_is_reported),
		cmocka_unit_test(an_overwritten_block_is_reported),
		cmocka_unit_test(mutants_break_no_promise),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
