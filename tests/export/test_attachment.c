/* Files in a trail come back whole, or not at all. */
#include <sys/mman.h>

#include "base/cleanup.h"
#include "support/oracle_pipe.h"
#include "trail/attachment.h"
#include "trail/writer.h"

enum {
	LARGE = 9 << 20, /* several chunks */
};

static const struct attachment_key binary = {1, ATTACHMENT_BINARY, NULL};
static const struct attachment_key source = {1, ATTACHMENT_SOURCE, "a.c"};
static char large[LARGE];

static struct trail_error *append(void *writer, const struct sealed_chunk *sealed)
{
	return writer_add_sealed(writer, sealed);
}

/* The large file comes last, and takes up nearly all of it. */
static int write_trail(void)
{
	uint64_t state = 1;
	for (size_t i = 0; i < LARGE; i++) {
		state = state * 6364136223846793005U + 1442695040888963407U;
		large[i] = (char)(state >> 56);
	}
	int descriptor = memfd_create("trail", 0);
	AUTO_WRITER struct trail_writer *writer = NULL;
	uint32_t id = 0;
	assert_null(
		writer_create(descriptor, "trail", &(struct writer_header){.source = ""}, &writer));
	assert_null(writer_add_module(writer, &(struct trail_module){.path = "/a"}, &id));
	assert_null(attachment_write(source, "text", 4, append, writer));
	assert_null(attachment_write(binary, large, LARGE, append, writer));
	assert_null(writer_finish(writer));
	return descriptor;
}

static struct trail *open_trail(int descriptor)
{
	char path[40];
	struct trail *trail = NULL;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", descriptor);
	assert_null(trail_open(path, &trail));
	return trail;
}

static void check_content(const struct trail *trail, struct attachment_key key,
			  const char *expected, size_t expected_size)
{
	AUTO_FREE char *bytes = NULL;
	size_t size = 0;
	assert_null(attachment_read(trail, key, &bytes, &size));
	assert_int_equal(size, expected_size);
	assert_int_equal(attachment_exists(trail, key), expected != NULL);
	if (expected)
		assert_memory_equal(bytes, expected, size);
	else
		assert_null(bytes);
}

static void each_key_gives_its_own_file(void **state)
{
	(void)state;
	AUTO_CLOSE int descriptor = write_trail();
	struct trail *trail = open_trail(descriptor);
	check_content(trail, binary, large, LARGE);
	check_content(trail, source, "text", 4);
	check_content(trail, (struct attachment_key){1, ATTACHMENT_SOURCE, "b.c"}, NULL, 0);
	check_content(trail, (struct attachment_key){1, ATTACHMENT_DEBUG, NULL}, NULL, 0);
	check_content(trail, (struct attachment_key){2, ATTACHMENT_BINARY, NULL}, NULL, 0);
	trail_close(trail);
}

static void a_part_is_no_file(void **state)
{
	(void)state;
	AUTO_CLOSE int descriptor = write_trail();
	assert_int_equal(ftruncate(descriptor, LARGE - 1000), 0);
	struct trail *trail = open_trail(descriptor);
	check_content(trail, binary, NULL, 0);
	check_content(trail, source, "text", 4);
	trail_close(trail);
}

static void damage_is_an_error(void **state)
{
	(void)state;
	AUTO_CLOSE int descriptor = write_trail();
	assert_int_equal(pwrite(descriptor, "damage", 6, LARGE / 2), 6);
	struct trail *trail = open_trail(descriptor);
	char *bytes = NULL;
	size_t size = 0;
	struct trail_error *error = attachment_read(trail, binary, &bytes, &size);
	assert_non_null(error);
	assert_int_equal(trail_error_code(error), TRAIL_ERROR_CORRUPT);
	trail_error_destroy(error);
	trail_close(trail);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_key_gives_its_own_file),
		cmocka_unit_test(a_part_is_no_file),
		cmocka_unit_test(damage_is_an_error),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
