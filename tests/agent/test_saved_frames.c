/* Frames in a trail, and as a tfile. The committed file was made by --make, and never is again. */
#include <stdio.h>

#include "analysis/tfile.h"
#include "fuzz/mutants.h"
#include "support/trail_builder.h"
#include "trail/writer.h"

#define LINES "status 0;tstop::0\ntp Z3:1004:cmd:0:8:636f6c2f73393078\n"

/* The registers are short of the description's, and the memory is not a whole word. */
static const struct {
	struct agent_frame header;
	struct agent_block registers;
	uint8_t register_bytes[8];
	struct agent_block memory;
	uint8_t memory_bytes[8];
	struct agent_block variable;
	uint64_t value;
} frame = {{sizeof(frame), 3, false, {0x1004, 1, 2}},
	   {'R', 2, 0},
	   {0xaa, 0xbb},
	   {'M', 3, 0x2000},
	   "abc",
	   {'V', 8, 1},
	   0x0102};

static const char tfile[] = "\x7fTRACE0\nR 4\nstatus 0;tstop::0;tframes:1\n"
			    "tp Z3:1004:cmd:0:8:636f6c78\n\n"
			    "\0\3\0\0\0\x20"
			    "R\xaa\xbb\0\0"
			    "M\0\0\0\0\0\0\x20\0\0\3abc"
			    "V\0\0\0\1\0\0\0\0\0\0\1\2"
			    "\0\0\0\0";

static struct trail_error *append(void *writer, const struct sealed_chunk *sealed)
{
	return writer_add_sealed(writer, sealed);
}

/* The description claims `missing` more frames than there are. */
static struct trail_builder *build(const void *bytes, size_t size, char *lines, uint64_t missing)
{
	struct trail_builder *builder = builder_create();
	uint32_t space = builder_space(builder, 0);
	uint32_t block = builder_simple_block(builder, space, 0x1000, 3, TRAIL_ENDING_CALL);
	builder_run(builder, builder_stream(builder, space, 100, 100, "sample"), block);
	builder_flush(builder);
	struct frames_writer writer = {
		.append = append, .context = builder_writer(builder), .first = missing};
	succeeds(frames_writer_add(&writer, (struct agent_bytes){bytes, size}));
	succeeds(frames_writer_finish(&writer, &(struct frames_description){lines, 4, true, 0}));
	frames_writer_release(&writer);
	return builder;
}

struct conversion {
	struct frames_description description;
	struct bytes_out *out;
};

static struct trail_error *put_frame(void *context, struct agent_bytes bytes)
{
	struct conversion *conversion = context;
	tfile_put_frame(conversion->out, &conversion->description, bytes);
	return NULL;
}

static struct trail_error *convert(const struct trail *trail, struct bytes_out *out)
{
	struct conversion conversion = {.out = out};
	struct trail_error *err = saved_frames_describe(trail, &conversion.description);
	if (err)
		return err;
	tfile_put_header(out, &conversion.description, conversion.description.frame_count);
	err = saved_frames_visit(trail, NULL, put_frame, &conversion);
	tfile_put_end(out);
	free(conversion.description.lines);
	return err;
}

static void check_content(const struct trail *trail)
{
	AUTO_BYTES struct bytes_out bytes = {0};
	assert_true(trail_info(trail)->parts & TRAIL_PART_FRAMES);
	succeeds(convert(trail, &bytes));
	assert_int_equal(bytes.size, sizeof(tfile) - 1);
	assert_memory_equal(bytes.data, tfile, bytes.size);
}

TEST(the_committed_trail_reads_as_ever)
{
	struct trail *trail = NULL;
	succeeds(trail_open(SAMPLE, &trail));
	check_content(trail);
	trail_close(trail);
}

TEST(todays_writer_keeps_the_same_content)
{
	struct trail_builder *builder = build(&frame, sizeof(frame), LINES, 0);
	check_content(builder_open(builder));
	builder_destroy(builder);
}

static void check_refused(struct trail_builder *builder, const char *words)
{
	AUTO_BYTES struct bytes_out bytes = {0};
	fails(convert(builder_open(builder), &bytes), TRAIL_ERROR_CORRUPT, words);
	builder_destroy(builder);
}

TEST(damage_is_named)
{
	check_refused(build(&frame, sizeof(frame) - 8, LINES, 0), "does not decode");
	check_refused(build(&frame, sizeof(frame), LINES, 1), "missing");
	check_refused(build(&frame, sizeof(frame), "status 0#00$k\n", 0), "not lines of text");
	check_refused(build(&frame, sizeof(frame), "status 0\n\nR 1\n", 0), "not lines of text");
}

static bool converts(const uint8_t *data, size_t size)
{
	AUTO_BYTES struct bytes_out bytes = {0};
	struct trail_builder *builder = build(data, size, LINES, 0);
	struct trail_error *err = convert(builder_open(builder), &bytes);
	bool is_accepted = !err;
	trail_error_destroy(err);
	builder_destroy(builder);
	return is_accepted;
}

TEST(mutated_frames_are_converted_or_refused)
{
	assert_in_range(feed_mutants(converts, &frame, sizeof(frame), 500), 50, 450);
}

int main(int argc, char **argv)
{
	if (argc == 2 && strcmp(argv[1], "--make") == 0)
		return puts(builder_finish(build(&frame, sizeof(frame), LINES, 0))) < 0;

	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_committed_trail_reads_as_ever),
		cmocka_unit_test(todays_writer_keeps_the_same_content),
		cmocka_unit_test(damage_is_named),
		cmocka_unit_test(mutated_frames_are_converted_or_refused),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
