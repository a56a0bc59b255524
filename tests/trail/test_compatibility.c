/* Files that this release's writer would never make: foreign ones, newer ones, impossible ones. */
#include <sys/stat.h>

#include "base/cleanup.h"
#include "files.h"
#include "support/trail_builder.h"
#include "testing.h"
#include "trail/chunks.h"

static struct bytes_out unfinished_trail(void)
{
	struct trail_builder *builder = builder_create();
	uint32_t block = builder_simple_block(builder, builder_space(builder, 0), 0x1000, 4, 0);
	builder_run(builder, builder_stream(builder, 1, 1, 1, ""), block);
	builder_flush(builder);
	struct bytes_out file = file_load(builder_path(builder));
	builder_destroy(builder);
	return file;
}

static void append_chunk(struct bytes_out *file, struct chunk chunk, const uint8_t *payload,
			 uint32_t size)
{
	uint8_t header[CHUNK_HEADER_SIZE];
	chunk.size = size;
	chunk.raw_size = chunk.raw_size ? chunk.raw_size : size;
	chunk_pack(&chunk, payload_checksum(payload, size), header);
	put_bytes(file, header, sizeof(header));
	put_bytes(file, payload, size);
}

static struct trail_error *open_with(struct chunk chunk, const uint8_t *payload, uint32_t size,
				     struct trail **out)
{
	AUTO_BYTES struct bytes_out file = unfinished_trail();
	append_chunk(&file, chunk, payload, size);
	return file_open_bytes(file.data, file.size, out);
}

TEST(what_is_not_a_trail_is_named)
{
	struct trail *trail = NULL;
	fails(file_open_bytes("", 0, &trail), TRAIL_ERROR_FOREIGN, "is empty");
	fails(file_open_bytes("hi\n", 3, &trail), TRAIL_ERROR_FOREIGN, "not a trail");
	fails(trail_open("/proc/self/exe", &trail), TRAIL_ERROR_FOREIGN, "not a trail");
	fails(trail_open(".", &trail), TRAIL_ERROR_FOREIGN, "is a directory");
	fails(trail_open("no-such.trail", &trail), TRAIL_ERROR_SYSTEM,
	      "no-such.trail: No such file");

	struct trail_builder *builder = builder_create();
	assert_int_equal(unlink(builder_path(builder)), 0);
	assert_int_equal(mkfifo(builder_path(builder), 0600), 0);
	fails(trail_open(builder_path(builder), &trail), TRAIL_ERROR_FOREIGN, "is a pipe");
	builder_destroy(builder);
	assert_null(trail);
}

TEST(a_newer_version_is_refused)
{
	AUTO_BYTES struct bytes_out file = unfinished_trail();
	preamble_pack(file.data, FORMAT_VERSION + 1);
	struct trail *trail = NULL;
	fails(file_open_bytes(file.data, file.size, &trail), TRAIL_ERROR_UNSUPPORTED, "upgrade");
}

TEST(unknown_chunks_are_refused_unless_optional)
{
	static const struct chunk unknown[] = {
		{.type = 200},
		{.type = CHUNK_END, .flags = 0x80},
		{.type = CHUNK_FLOW, .flags = 0x80, .owner = 1, .link = 1, .first = 5, .count = 9},
	};
	for (size_t i = 0; i < ARRAY_LENGTH(unknown); i++) {
		struct chunk chunk = unknown[i];
		struct trail *trail = NULL;
		fails(open_with(chunk, (const uint8_t *)"new", 3, &trail), TRAIL_ERROR_UNSUPPORTED,
		      "upgrade");
		chunk.flags |= CHUNK_OPTIONAL;
		succeeds(open_with(chunk, (const uint8_t *)"new", 3, &trail));
		assert_int_equal(trail_info(trail)->damaged, chunk.type == CHUNK_END);
		assert_int_equal(trail_info(trail)->instructions, 4);
		trail_close(trail);
	}
}

TEST(unknown_events_and_fields_are_passed_over)
{
	/* clang-format off */
	static const uint8_t payload[] = {
		/* kind, position, time; fields; registers; text */
		99,                        5, 0,   2, 7, 7,        1, 7,   'x', 0,
		TRAIL_EVENT_SIGNAL_RETURN, 0, 0,   3, 42, 7, 7,    1, 7,   0,
	};
	/* clang-format on */
	struct chunk chunk = {.type = CHUNK_EVENTS,
			      .flags = 0x8000,
			      .owner = 1,
			      .first = 2,
			      .count = 2,
			      .low = 5,
			      .high = 5};
	struct trail *trail = NULL;
	succeeds(open_with(chunk, payload, sizeof(payload), &trail));

	struct trail_cursor *cursor = NULL;
	const struct trail_step *step = NULL;
	succeeds(trail_cursor_create(trail, (struct trail_position){1, 5}, &cursor));
	succeeds(trail_cursor_next(cursor, &step));
	assert_int_equal(step->event->kind, TRAIL_EVENT_SIGNAL_RETURN);
	assert_int_equal(step->event->signal.pc, 42);

	struct trail_events *events = NULL;
	const struct trail_event *event = NULL;
	succeeds(trail_events_create(trail, step->position, TRAIL_BEFORE_EVENTS, &events));
	succeeds(trail_events_next(events, &event));
	assert_int_equal(event->kind, TRAIL_EVENT_SIGNAL_RETURN);
	trail_events_destroy(events);
	trail_cursor_destroy(cursor);
	trail_close(trail);
}

TEST(impossible_headers_are_damage)
{
	static const struct chunk impossible[] = {
		{.type = CHUNK_SPACE, .owner = 2, .link = 2},
		{.type = CHUNK_CODE, .owner = 1, .first = 1, .count = CHUNK_BLOCKS_MAX + 1},
		{.type = CHUNK_FLOW, .owner = 1, .link = 1, .first = UINT64_MAX, .count = 9},
		{.type = CHUNK_FLOW, .owner = 1, .link = 1, .first = 4, .count = 9},
		{.type = CHUNK_EVENTS, .owner = 1, .first = 2, .count = 2, .low = 5, .high = 4},
		{.type = CHUNK_MODULE, .flags = CHUNK_ZSTD, .owner = 1, .raw_size = UINT32_MAX},
	};
	for (size_t i = 0; i < ARRAY_LENGTH(impossible); i++) {
		struct trail *trail = NULL;
		succeeds(open_with(impossible[i], NULL, 0, &trail));
		assert_true(trail_info(trail)->damaged);
		assert_int_equal(trail_stream_find(trail, 1)->end, 5);
		trail_close(trail);
	}
}

/* The error from reading a second flow chunk that is one run, but claims `claimed` instructions. */
static void check_bad_flow(uint32_t word, uint64_t claimed, const char *complaint)
{
	struct flow_encoder *encoder = NULL;
	struct flow_payload payload;
	succeeds(flow_encoder_create(&encoder));
	flow_encoder_add(encoder, &word, 1);
	succeeds(flow_encoder_finish(encoder, 0, &payload));
	struct chunk chunk = {
		.type = CHUNK_FLOW, .owner = 1, .link = 1, .first = 5, .count = claimed};
	struct trail *trail = NULL;
	succeeds(open_with(chunk, payload.bytes, (uint32_t)payload.size, &trail));

	struct trail_cursor *cursor = NULL;
	const struct trail_step *step = NULL;
	succeeds(trail_cursor_create_at_end(trail, 1, &cursor));
	fails(trail_cursor_prev(cursor, &step), TRAIL_ERROR_CORRUPT, complaint);
	assert_int_equal(trail_cursor_position(cursor).index, 5 + claimed);
	trail_cursor_destroy(cursor);
	trail_close(trail);
	flow_encoder_destroy(encoder);
}

TEST(flow_must_agree_with_its_header_and_its_code)
{
	check_bad_flow(FLOW_WORD(0, 4), 5, "don't add up");
	check_bad_flow(FLOW_WORD(1, 4), 4, "block 1 of address space 1 is missing");
	check_bad_flow(FLOW_WORD(0, 5), 5, "shorter than a run");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(what_is_not_a_trail_is_named),
		cmocka_unit_test(a_newer_version_is_refused),
		cmocka_unit_test(unknown_chunks_are_refused_unless_optional),
		cmocka_unit_test(unknown_events_and_fields_are_passed_over),
		cmocka_unit_test(impossible_headers_are_damage),
		cmocka_unit_test(flow_must_agree_with_its_header_and_its_code),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
