#include <inttypes.h>
#include <stdio.h>

#include "fuzz/perf_map_target.h"
#include "record/jit_names.h"
#include "trail/testing.h"

#define BASE UINT64_C(0x7f0000001000)

/* Names as a reader would have them. */
struct table {
	struct jit_names *names;
	struct code_name given[4096];
	size_t count;
};

static int create_table(void **state)
{
	struct table *table = *state = calloc(1, sizeof(*table));
	return !table || !(table->names = jit_names_create());
}

static int destroy_table(void **state)
{
	struct table *table = *state;
	while (table->count)
		free((char *)table->given[--table->count].text);
	jit_names_destroy(table->names);
	free(table);
	return 0;
}

static void say(struct table *table, const char *text)
{
	jit_names_add_text(table->names, text, strlen(text));
}

static uint64_t run(struct table *table, uint64_t address, uint8_t filler, size_t size)
{
	uint8_t bytes[64];
	memset(bytes, filler, sizeof(bytes));
	return jit_names_place(table->names, address, bytes, size);
}

static const char *name_at(struct table *table, uint64_t offset)
{
	size_t count;
	const struct code_name *given = jit_names_take(table->names, &count);
	REQUIRE(table->count + count <= ARRAY_LENGTH(table->given));
	for (size_t i = 0; i < count; i++)
		table->given[table->count++] =
			(struct code_name){given[i].offset, given[i].size, strdup(given[i].text)};

	const char *found = "";
	for (size_t i = 0; i < table->count; i++) {
		if (offset - table->given[i].offset >= table->given[i].size)
			continue;
		assert_string_equal(found, "");
		found = table->given[i].text;
	}
	return found;
}

TEST(lines_are_read_as_compilers_write_them)
{
	struct table *table = *state;
	say(table, "1000 10 JS:*f a.js:1:2\n0x0000000000002000 0x0000000000000010 int A.b(int)\n");
	say(table, "3A00\t1f  carriage return\r\n40");
	say(table, "00 10 in two pieces\n5000 10 unfinished");
	assert_string_equal(name_at(table, run(table, 0x100f, 0, 1)), "JS:*f a.js:1:2");
	assert_string_equal(name_at(table, run(table, 0x1010, 0, 1)), "");
	assert_string_equal(name_at(table, run(table, 0x2000, 0, 1)), "int A.b(int)");
	assert_string_equal(name_at(table, run(table, 0x3a1e, 0, 1)), "carriage return");
	assert_string_equal(name_at(table, run(table, 0x4000, 0, 1)), "in two pieces");
	assert_string_equal(name_at(table, run(table, 0x5000, 0, 1)), "");
}

TEST(bad_lines_are_passed_over)
{
	struct table *table = *state;
	say(table, "1000 10 good\n\n1000\n1000 10\n1000 10 \n1000 0 empty\n1000 -1 negative\n"
		   "1000 10x junk\n0x 2000 no digits\n0 1000001 too large\n"
		   "10000000000001000 10 wraps\n7fffffffffff 2 past the end\n");
	assert_string_equal(name_at(table, run(table, 0x1000, 0, 1)), "good");
	assert_string_equal(name_at(table, run(table, 0x7fffffffffff, 0, 1)), "");
}

TEST(a_long_name_is_cut)
{
	struct table *table = *state;
	say(table, "1000 10 ");
	for (int i = 0; i < 100000; i++)
		say(table, "x");
	say(table, "\n2000 10 next\n");
	assert_in_range(strlen(name_at(table, run(table, 0x1000, 0, 1))), 900, CODE_NAME_BYTES_MAX);
	assert_string_equal(name_at(table, run(table, 0x2000, 0, 1)), "next");
}

TEST(a_late_line_names_what_ran)
{
	struct table *table = *state;
	uint64_t patched = run(table, 0x1000, 1, 40);
	run(table, 0x1008, 2, 5);
	uint64_t reused = run(table, 0x2000, 1, 40);
	run(table, 0x2008, 2, 40);
	say(table, "1000 80 patched\n2000 80 reused\n3000 80 never ran\n1000 80 patched\n");
	assert_string_equal(name_at(table, patched), "patched");
	assert_string_equal(name_at(table, reused), "reused" JIT_NAME_DOUBT);
	assert_int_equal(table->count, 2);

	say(table, "1000 10 successor\n");
	assert_string_equal(name_at(table, run(table, 0x1000, 3, 8)), "successor");
	assert_string_equal(name_at(table, run(table, 0x1040, 3, 8)), "");
	assert_string_equal(name_at(table, patched), "patched");
}

/* The oracle is an array that says which function owns each byte. */
TEST(blocks_keep_the_name_that_was_current)
{
	enum {
		BYTES = 3000,
		FUNCTIONS = 2000
	};
	struct table *table = *state;
	static unsigned owners[BYTES], expected[FUNCTIONS];
	static uint64_t offsets[FUNCTIONS];
	uint64_t seed = 1;
	char text[64];
	for (unsigned function = 1; function < FUNCTIONS; function++) {
		uint32_t size = 1 + random_below(&seed, 100);
		uint32_t start = random_below(&seed, BYTES - size);
		for (uint32_t at = start; at < start + size; at++)
			owners[at] = function;
		snprintf(text, sizeof(text), "%" PRIx64 " %x %u\n", BASE + start, size, function);
		say(table, text);

		/* Any function may run on, unless a part of it has been overwritten. */
		static uint32_t starts[FUNCTIONS], sizes[FUNCTIONS];
		starts[function] = start;
		sizes[function] = size;
		unsigned chosen = function - random_below(&seed, function < 20 ? function : 20);
		for (uint32_t i = 0; i < sizes[chosen]; i++)
			chosen = owners[starts[chosen] + i] == chosen ? chosen : function;
		expected[function] = chosen;
		offsets[function] = run(
			table, BASE + starts[chosen] + random_below(&seed, sizes[chosen]), 0, 1);
	}
	for (unsigned i = 1; i < FUNCTIONS; i++)
		assert_int_equal(strtoul(name_at(table, offsets[i]), NULL, 10), expected[i]);
}

TEST(mutants_break_no_promise)
{
	static const char original[] = "100 40 a\n\1\x10\x30"
				       "0x120 0x80 b c\n\1\x12\x20\1\x30\x30\1\x30\x31"
				       "300 20 late\n2f0 400 d\r\n\1\x30\x01"
				       "100 40 a\n\1\x11\x05";
	static const char letters[] = "0123456789abcdefx \n\n\1\1\0\xff";
	size_t named = 0;
	for (uint64_t seed = 0, round = 0; round < 20000; round++) {
		uint8_t text[4 * sizeof(original)];
		for (size_t i = 0; i < sizeof(text); i++)
			text[i] =
				(uint8_t)(random_below(&seed, 12)
						  ? original[i % (sizeof(original) - 1)]
						  : letters[random_below(&seed, sizeof(letters))]);
		named += fuzz_perf_map(text, sizeof(text)) > 0;
	}
	assert_true(named > 10000);
}

#define WITH_TABLE(test) cmocka_unit_test_setup_teardown(test, create_table, destroy_table)

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_TABLE(lines_are_read_as_compilers_write_them),
		WITH_TABLE(bad_lines_are_passed_over),
		WITH_TABLE(a_long_name_is_cut),
		WITH_TABLE(a_late_line_names_what_ran),
		WITH_TABLE(blocks_keep_the_name_that_was_current),
		cmocka_unit_test(mutants_break_no_promise),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
