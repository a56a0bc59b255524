/* The writer's own contract: misuse, failure, threads, and what the builder can't ask of it. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/cleanup.h"
#include "testing.h"
#include "trail/chunks.h"
#include "trail/writer.h"

#define THREADS 4
#define ROUNDS 200

static const struct writer_header header = {.isa = TRAIL_ISA_X86_64};
static const struct trail_block no_op = {.address = 0x1000,
					 .bytes = (const uint8_t *)"\x90",
					 .lengths = (const uint8_t *)"\1",
					 .size = 1,
					 .count = 1};

/* A writer with space 1, where block 0 is `no_op`; and a chunk that runs it once. */
static struct {
	int descriptor;
	struct trail_writer *writer;
	struct flow_encoder *encoder;
	struct flow_payload once;
	struct trail *trail;
} the;

static int set_up(void **state)
{
	(void)state;
	uint32_t space = 0;
	the.descriptor = memfd_create("trail", 0);
	succeeds(writer_create(the.descriptor, "out.trail", &header, &the.writer));
	succeeds(writer_add_space(the.writer, 0, 0, &space));
	succeeds(writer_add_blocks(the.writer, space, &no_op, 1));
	succeeds(flow_encoder_create(&the.encoder));
	flow_encoder_add(the.encoder, &(uint32_t){FLOW_WORD(0, 1)}, 1);
	succeeds(flow_encoder_finish(the.encoder, 0, &the.once));
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	trail_close(TAKE(the.trail));
	writer_destroy(the.writer);
	flow_encoder_destroy(the.encoder);
	return close(the.descriptor);
}

static const struct trail_info *read_back(void)
{
	char path[32];
	(void)snprintf(path, sizeof(path), "/proc/self/fd/%d", the.descriptor);
	succeeds(trail_open(path, &the.trail));
	succeeds(trail_verify(the.trail));
	assert_int_equal(trail_info(the.trail)->bytes, writer_size(the.writer));
	return trail_info(the.trail);
}

static struct trail_error *run_at(uint32_t stream, uint64_t index)
{
	return writer_add_flow(the.writer, &(struct writer_flow){{stream, index}, 1, 0, 0},
			       &the.once);
}

static struct trail_error *mark_at(uint32_t stream, uint64_t index)
{
	struct trail_event mark = {.kind = TRAIL_EVENT_MARK, .position = {stream, index}};
	return writer_add_events(the.writer, &mark, 1);
}

TEST(a_full_device_is_named)
{
	AUTO_CLOSE int full = open("/dev/full", O_WRONLY);
	struct trail_writer *writer = NULL;
	fails(writer_create(full, "out.trail", &header, &writer), TRAIL_ERROR_SYSTEM,
	      "writing out.trail: No space left");
}

TEST(a_failed_write_is_final_and_leaves_a_readable_trail)
{
	succeeds(run_at(1, 1));
	struct rlimit old;
	getrlimit(RLIMIT_FSIZE, &old);
	(void)signal(SIGXFSZ, SIG_IGN);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){writer_size(the.writer) + 75, old.rlim_max});
	struct trail_error *err = run_at(1, 2);
	setrlimit(RLIMIT_FSIZE, &old);

	uint32_t id = 0;
	const char *message = "writing out.trail: File too large";
	fails(err, TRAIL_ERROR_SYSTEM, message);
	fails(run_at(1, 2), TRAIL_ERROR_SYSTEM, message);
	fails(mark_at(1, 2), TRAIL_ERROR_SYSTEM, message);
	fails(writer_add_space(the.writer, 0, 0, &id), TRAIL_ERROR_SYSTEM, message);
	fails(writer_add_blocks(the.writer, 2, &no_op, 1), TRAIL_ERROR_SYSTEM, message);
	fails(writer_finish(the.writer), TRAIL_ERROR_SYSTEM, message);
	assert_int_equal(read_back()->instructions, 1);
}

TEST(misuse_is_refused_and_writes_nothing)
{
	succeeds(run_at(1, 1));
	succeeds(mark_at(1, 2));
	uint64_t size = writer_size(the.writer);
	struct trail_block wrong = no_op;
	wrong.size = 2;
	fails(run_at(1, 1), TRAIL_ERROR_ARGUMENT, "flow at 1:1 is out of order");
	fails(mark_at(1, 1), TRAIL_ERROR_ARGUMENT, "event at 1:1 is out of order");
	fails(run_at(0, 1), TRAIL_ERROR_ARGUMENT, "impossible");
	fails(writer_add_blocks(the.writer, 1, &wrong, 1), TRAIL_ERROR_ARGUMENT, "impossible");
	fails(writer_add_blocks(the.writer, 2, &no_op, 1), TRAIL_ERROR_ARGUMENT, "never added");
	assert_int_equal(writer_size(the.writer), size);
	succeeds(writer_finish(the.writer));
	fails(run_at(1, 2), TRAIL_ERROR_ARGUMENT, "already finished");
	assert_true(read_back()->complete);
}

TEST(equal_modules_share_an_id)
{
	struct trail_module modules[] = {
		{.path = "/a"}, {.path = "/a", .modified = 1}, {.path = "/a"}};
	for (size_t i = 0; i < ARRAY_LENGTH(modules); i++) {
		uint32_t id = 0;
		succeeds(writer_add_module(the.writer, &modules[i], &id));
		assert_int_equal(id, i % 2 + 1);
	}
	read_back();
	assert_int_equal(trail_module_count(the.trail), 2);
	assert_int_equal(trail_module_find(the.trail, 2)->modified, 1);
	assert_null(trail_module_find(the.trail, 0));
}

TEST(a_stream_may_start_late_and_have_any_number)
{
	uint64_t late = UINT64_C(1) << 40;
	succeeds(run_at(UINT32_MAX, late));
	succeeds(writer_finish(the.writer));
	assert_int_equal(read_back()->gaps, 0);
	assert_int_equal(trail_stream_find(the.trail, UINT32_MAX)->first, late);
	fails(trail_position_check(the.trail, (struct trail_position){UINT32_MAX, late - 1}),
	      TRAIL_ERROR_RANGE, "runs from 4294967295:1099511627776");
	fails(trail_position_check(the.trail, (struct trail_position){1, 1}), TRAIL_ERROR_RANGE,
	      "no stream 1");
}

TEST(events_past_the_flow_make_up_no_instructions)
{
	succeeds(run_at(1, 1));
	succeeds(mark_at(1, 500));
	assert_int_equal(read_back()->instructions, 1);

	static const enum trail_step_kind kinds[] = {TRAIL_STEP_RUN, TRAIL_STEP_GAP,
						     TRAIL_STEP_EVENT, TRAIL_STEP_END};
	struct trail_cursor *cursor = NULL;
	succeeds(trail_cursor_create(the.trail, (struct trail_position){1, 1}, &cursor));
	for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++) {
		const struct trail_step *step = NULL;
		succeeds(trail_cursor_next(cursor, &step));
		assert_int_equal(step->kind, kinds[i]);
	}
	trail_cursor_destroy(cursor);
}

TEST(block_numbers_may_be_sparse_and_inherited_in_part)
{
	struct trail_block blocks[] = {{0}, no_op, no_op, no_op};
	for (size_t i = 1; i < ARRAY_LENGTH(blocks); i++)
		blocks[i].address = i;
	uint32_t child = 0;
	succeeds(writer_add_blocks(the.writer, 1, blocks, 3));
	succeeds(writer_add_space(the.writer, 1, 3, &child));
	succeeds(writer_add_blocks(the.writer, child, blocks + 3, 1));
	read_back();

	struct space_code *code = NULL;
	const struct trail_block *block = NULL;
	succeeds(space_code_open(the.trail, child, &code));
	fails(space_code_block(code, 1, &block), TRAIL_ERROR_CORRUPT, "missing");
	succeeds(space_code_block(code, 2, &block));
	assert_int_equal(block->address, 1);
	succeeds(space_code_block(code, 3, &block));
	assert_int_equal(block->address, 3);
	space_code_close(code);
}

static void *write_stream(void *last_id)
{
	uint32_t id = atomic_fetch_add((_Atomic uint32_t *)last_id, 1) + 1;
	struct trail_error *err = NULL;
	for (uint64_t index = 1; index <= ROUNDS && !err; index++) {
		err = run_at(id, index);
		err = err ? err : mark_at(id, index);
	}
	return err;
}

TEST(threads_share_a_writer)
{
	_Atomic uint32_t last_id = 0;
	pthread_t threads[THREADS];
	for (size_t i = 0; i < THREADS; i++)
		assert_int_equal(pthread_create(&threads[i], NULL, write_stream, (void *)&last_id),
				 0);
	for (size_t i = 0; i < THREADS; i++) {
		void *err = NULL;
		pthread_join(threads[i], &err);
		succeeds(err);
	}
	succeeds(writer_finish(the.writer));
	const struct trail_info *info = read_back();
	assert_true(info->complete);
	assert_int_equal(info->instructions, THREADS * ROUNDS);
	assert_int_equal(info->gaps, 0);
}

#define WITH_WRITER(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_full_device_is_named),
		WITH_WRITER(a_failed_write_is_final_and_leaves_a_readable_trail),
		WITH_WRITER(misuse_is_refused_and_writes_nothing),
		WITH_WRITER(equal_modules_share_an_id),
		WITH_WRITER(a_stream_may_start_late_and_have_any_number),
		WITH_WRITER(events_past_the_flow_make_up_no_instructions),
		WITH_WRITER(block_numbers_may_be_sparse_and_inherited_in_part),
		WITH_WRITER(threads_share_a_writer),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
