/* The NAMES chunk, from the writer to a function's name. */
#include <stdio.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "symbols/symbols.h"
#include "trail/format.h"
#include "trail/testing.h"
#include "trail/writer.h"

#define MODULE 1
#define MANY (2 * CHUNK_NAMES_MAX + 7)

static unsigned warnings;

static void count_warning(const char *message)
{
	(void)message;
	warnings++;
}

/* Incomplete, so that more can be appended. */
static int write_trail(const struct code_name *names, size_t count)
{
	int file = memfd_create("trail", 0);
	struct trail_writer *writer;
	uint32_t module;
	succeeds(writer_create(file, "trail", &(struct writer_header){0}, &writer));
	succeeds(writer_add_module(writer, &(struct trail_module){.path = ANONYMOUS_MODULE},
				   &module));
	assert_int_equal(module, MODULE);
	succeeds(writer_add_names(writer, MODULE, names, count));
	fails(writer_add_names(writer, MODULE, &(struct code_name){UINT64_MAX, 1, "wraps"}, 1),
	      TRAIL_ERROR_ARGUMENT, "impossible");
	writer_destroy(writer);
	return file;
}

static struct trail *open_trail(int file)
{
	char path[32];
	struct trail *trail;
	(void)snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	succeeds(trail_open(path, &trail));
	return trail;
}

TEST(names_come_back_as_they_were)
{
	static struct code_name names[MANY];
	static char texts[MANY][32];
	for (size_t i = 0; i < MANY; i++) {
		/* Nothing in them is a symbol's version, a cold part or a mangled name. */
		(void)snprintf(texts[i], sizeof(texts[i]), "_Z1fv@%zu.cold", i);
		names[i] = (struct code_name){i % 5 * ANONYMOUS_LAYER_BYTES + (MANY - i) * 64,
					      1 + i % 60, texts[i]};
	}
	AUTO_CLOSE int file = write_trail(names, MANY);
	struct trail *trail = open_trail(file);
	struct symbols *symbols;
	succeeds(symbols_create(trail, NULL, &symbols));
	for (size_t i = 0; i < MANY; i++) {
		uint64_t end = names[i].offset + names[i].size;
		const struct symbol_function *function =
			symbols_function(symbols, MODULE, end - 1, NULL);
		assert_string_equal(function->name, texts[i]);
		assert_int_equal(function->start, names[i].offset);
		assert_true(symbols_function(symbols, MODULE, end, NULL)->flags & SYMBOL_UNNAMED);
	}
	assert_string_equal(
		symbols_called_function(symbols, MODULE, 9 * ANONYMOUS_LAYER_BYTES + 0x1234)->name,
		"0x1234");
	symbols_destroy(symbols);
	trail_close(trail);
}

static void append_chunk(int file, const struct bytes_out *payload, size_t count)
{
	struct chunk chunk = {.type = CHUNK_NAMES,
			      .flags = CHUNK_OPTIONAL,
			      .owner = MODULE,
			      .count = count,
			      .size = (uint32_t)payload->size,
			      .raw_size = (uint32_t)payload->size};
	uint8_t header[CHUNK_HEADER_SIZE];
	chunk_pack(&chunk, payload_checksum(payload->data, payload->size), header);
	REQUIRE(write(file, header, sizeof(header)) > 0 &&
		write(file, payload->data, payload->size) > 0);
}

TEST(a_mutant_chunk_spoils_no_other)
{
	static const struct code_name kept = {UINT64_MAX - 100, 10, "kept"};
	static const struct code_name victims[] = {
		{0x1000, 0x100, "a"}, {0x1080, 0x100, "b"}, {0x1000, 8, "c"}, {1ull << 50, 1, "d"}};
	const unsigned rounds = 2000;
	uint64_t seed = 1;
	for (unsigned round = 0; round < rounds; round++) {
		AUTO_BYTES struct bytes_out payload = {0};
		code_names_encode(&payload, victims, ARRAY_LENGTH(victims));
		for (uint32_t changes = 1 + random_below(&seed, 3); changes > 0; changes--)
			payload.data[random_below(&seed, payload.size)] =
				(uint8_t)random_next(&seed);
		AUTO_CLOSE int file = write_trail(&kept, 1);
		append_chunk(file, &payload, ARRAY_LENGTH(victims));

		struct trail *trail = open_trail(file);
		struct symbols *symbols;
		succeeds(symbols_create(trail, count_warning, &symbols));
		assert_string_equal(symbols_function(symbols, MODULE, kept.offset, NULL)->name,
				    "kept");
		for (uint64_t offset = 0xf00; offset < 0x1300; offset += 0x40)
			assert_true(symbols_function(symbols, MODULE, offset, NULL)->start <=
				    offset);
		symbols_destroy(symbols);
		trail_close(trail);
	}
	assert_in_range(warnings, 1, rounds - 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_come_back_as_they_were),
		cmocka_unit_test(a_mutant_chunk_spoils_no_other),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
