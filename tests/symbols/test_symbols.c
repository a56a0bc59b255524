/* Symbols against binutils, on copies of shapes.cc that are stripped, split, swapped or damaged. */
#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "support/oracle_pipe.h"
#include "support/trail_builder.h"
#include "symbols/source_text.h"
#include "symbols/symbols.h"

#define SHAPES FIXTURES "/shapes"
#define SHAPES_FIXED FIXTURES "/shapes_fixed"
#define FIXED_BASE 0x400000

enum {
	MODULE = 1,
	FRAMES_MAX = 16
};

/* Each test works in a new folder, on a file there named `program`. */
static char folder[32];
static char program[64];
static char warnings[4096];
static struct trail_builder *builder;
static struct symbols *symbols;

static int set_up(void **state)
{
	(void)state;
	(void)snprintf(folder, sizeof(folder), "/tmp/backtrail-test-XXXXXX");
	assert_non_null(mkdtemp(folder));
	(void)snprintf(program, sizeof(program), "%s/program", folder);
	setenv("BACKTRAIL_DEBUG_DIRS", "/absent::debug", true);
	return chdir(folder);
}

static int tear_down(void **state)
{
	(void)state;
	symbols_destroy(TAKE(symbols));
	if (builder)
		builder_destroy(TAKE(builder));
	RUN_SHELL("rm -r %s", folder);
	return 0;
}

static void note_warning(const char *message)
{
	size_t used = strlen(warnings);
	(void)snprintf(warnings + used, sizeof(warnings) - used, "%s\n", message);
}

static void forget_symbols(void)
{
	symbols_destroy(symbols);
	warnings[0] = '\0';
	assert_null(symbols_create(builder_open(builder), note_warning, &symbols));
}

/* Makes a trail that knows `program` as it now is. */
static void record_program(void)
{
	struct stat status;
	assert_int_equal(stat(program, &status), 0);
	struct trail_module module = {
		.path = program,
		.file_size = (uint64_t)status.st_size,
		.modified = (uint64_t)(status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec),
	};
	FILE *readelf = oracle_start("readelf -n program | sed -n 's/.*Build ID: //p' | fold -w2");
	for (const char *byte; (byte = oracle_line(readelf));)
		module.build_id[module.build_id_size++] = (uint8_t)strtoul(byte, NULL, 16);
	oracle_finish(readelf);

	builder = builder_create();
	assert_int_equal(builder_module(builder, &module), MODULE);
	forget_symbols();
}

static uint64_t offset_of(uint64_t address)
{
	return address >= FIXED_BASE ? address - FIXED_BASE : address;
}

static const struct symbol_function *function_at(uint64_t address)
{
	return symbols_function(symbols, MODULE, offset_of(address), NULL);
}

static uint64_t address_of(const char *symbol)
{
	FILE *nm = oracle_start("nm %s | grep ' %s$'", SHAPES, symbol);
	uint64_t address = strtoull(oracle_line(nm), NULL, 16);
	oracle_finish(nm);
	return address;
}

static void assert_functions_match_nm(const char *original, bool named)
{
	FILE *nm =
		oracle_start("nm -SC %s | grep -E '^\\w+ \\w+ [TtW] ' | grep -vF .cold", original);
	size_t count = 0;
	for (char *line; (line = oracle_line(nm)); count++) {
		uint64_t start = strtoull(line, &line, 16);
		uint64_t size = strtoull(line, &line, 16);
		const struct symbol_function *function = function_at(start + size - 1);
		assert_int_equal(function->start, offset_of(start));
		assert_int_equal(function->end, offset_of(start) + size);
		char made_up[64];
		(void)snprintf(made_up, sizeof(made_up), "program+0x%" PRIx64, function->start);
		assert_string_equal(function->name, named ? line + strlen(" T ") : made_up);
	}
	oracle_finish(nm);
	assert_true(count >= 5);
}

static void assert_frame(const struct symbol_frame *frame, char *expected)
{
	char *place = strstr(expected, " at /");
	assert_non_null(place);
	*place = '\0';
	place += strlen(" at ");
	place[strcspn(place, " ")] = '\0';
	char ours[PATH_MAX];
	(void)snprintf(ours, sizeof(ours), "%s:%" PRIu32, frame->file, frame->line);
	assert_string_equal(ours, place);
	assert_string_equal(frame->function, expected);
}

static void assert_every_instruction_matches_addr2line(const char *original)
{
	FILE *oracle = oracle_start(
		"objdump -dw -j .text %s | grep -vE 'nop|xchg' | sed -n 's/^ "
		"*\\(\\w*\\):\t.*/\\1/p' | "
		"addr2line -apfiC -e %s | grep -F shapes.cc: | sed -E 's/( .clone )?[.]cold]?//'",
		original, original);
	struct symbol_frame frames[FRAMES_MAX] = {0};
	size_t count = 0;
	size_t next = 0;
	size_t deepest = 0;
	for (char *line; (line = oracle_line(oracle));) {
		if (line[0] == '0') {
			assert_int_equal(next, count);
			uint64_t offset = offset_of(strtoull(line, &line, 16));
			count = symbols_frames(symbols, MODULE, offset, frames, FRAMES_MAX);
			deepest = count > deepest ? count : deepest;
			next = 0;
		}
		assert_true(next < count);
		assert_int_equal(frames[next].inlined, next + 1 < count);
		assert_frame(&frames[next++],
			     line + strlen(line[0] == ':' ? ": " : " (inlined by) "));
	}
	oracle_finish(oracle);
	assert_int_equal(deepest, 3);
}

static void assert_stubs_match_objdump(const char *original)
{
	FILE *objdump = oracle_start("objdump -dC %s | grep '@plt>:$'", original);
	size_t count = 0;
	for (char *line; (line = oracle_line(objdump)); count++) {
		const struct symbol_function *stub = function_at(strtoull(line, &line, 16));
		line[strlen(line) - strlen(">:")] = '\0';
		assert_string_equal(stub->name, line + strlen(" <"));
		assert_int_equal(stub->flags, SYMBOL_PLT);
	}
	oracle_finish(objdump);
	assert_true(count >= 5);
}

static void assert_fully_described(const char *original)
{
	assert_functions_match_nm(original, true);
	assert_every_instruction_matches_addr2line(original);
	assert_string_equal(warnings, "");
}

static void assert_not_described(void)
{
	uint64_t address = address_of("main");
	assert_true(function_at(address)->flags & SYMBOL_UNNAMED);
	const char *file = NULL;
	uint32_t line = 0;
	assert_false(symbols_line(symbols, MODULE, address, &file, &line));
}

static void whole_binary(void **state)
{
	const char *original = *state;
	RUN_SHELL("cp %s program", original);
	record_program();
	assert_fully_described(original);
	assert_stubs_match_objdump(original);
}

static void stripped_binary_keeps_its_functions_apart(void **state)
{
	(void)state;
	RUN_SHELL("strip -o program " SHAPES);
	record_program();
	assert_functions_match_nm(SHAPES, false);
	assert_stubs_match_objdump(SHAPES);
	assert_string_equal(warnings, "");
}

static void split(const char *original, const char *flags)
{
	RUN_SHELL("objcopy %s %s whole && "
		  "objcopy --only-keep-debug --compress-debug-sections whole program.dbg 2>log && "
		  "objcopy --strip-all --add-gnu-debuglink=program.dbg whole program",
		  flags, original);
	record_program();
}

/* The state is objcopy's flags, which may drop the build id and leave only the link's checksum. */
static void debug_link(void **state)
{
	split(SHAPES, *state);
	assert_fully_described(SHAPES);

	RUN_SHELL("mkdir .debug && mv program.dbg .debug");
	forget_symbols();
	assert_fully_described(SHAPES);

	RUN_SHELL("objcopy --only-keep-debug " SHAPES_FIXED " .debug/program.dbg");
	forget_symbols();
	assert_not_described();
}

static void debug_file_by_build_id_outlives_the_binary(void **state)
{
	const char *original = *state;
	split(original, "");
	RUN_SHELL("path=debug/.build-id/$(readelf -n program | sed -n 's,.*Build ID: "
		  "\\(..\\),\\1/,p')"
		  " && mkdir -p $(dirname $path) && mv program.dbg $path.debug");
	assert_fully_described(original);

	RUN_SHELL("cp /bin/sh program");
	forget_symbols();
	assert_fully_described(original);
}

static void changed_binary_is_never_used(void **state)
{
	(void)state;
	RUN_SHELL("cp " SHAPES " program");
	record_program();
	const char *const changes[][2] = {
		{"cp " SHAPES_FIXED " program", "build id differs"},
		{"echo text >program", "not an ELF file"},
		{"rm program", "No such file"},
		{"mkfifo program", "not a regular file"},
	};
	for (size_t i = 0; i < ARRAY_LENGTH(changes); i++) {
		RUN_SHELL("%s", changes[i][0]);
		forget_symbols();
		assert_not_described();
		assert_non_null(strstr(warnings, changes[i][1]));
		assert_ptr_equal(strchr(warnings, '\n'), strrchr(warnings, '\n'));
	}
}

static void without_a_build_id_the_time_must_match(void **state)
{
	(void)state;
	RUN_SHELL("objcopy -R .note.gnu.build-id " SHAPES " program");
	record_program();
	assert_functions_match_nm(SHAPES, true);
	RUN_SHELL("touch -d 2001-01-01 program");
	forget_symbols();
	assert_not_described();
	assert_non_null(strstr(warnings, "has changed"));
}

static void patterns_mean_what_people_type(void **state)
{
	(void)state;
	RUN_SHELL("cp " SHAPES " program");
	record_program();
	const struct symbol_function *area =
		function_at(address_of("_ZNK8geometry6SquareIiE4areaEv"));
	const char *const right[] = {"area",   "Square::area", "geometry::Square<int>::area",
				     "*are?*", area->name,     area->linkage_name};
	const char *const wrong[] = {"rea", "Square", "geometry::area", "Square<long>::area"};
	for (size_t i = 0; i < ARRAY_LENGTH(right); i++)
		assert_true(symbols_function_matches(symbols, area, right[i]));
	for (size_t i = 0; i < ARRAY_LENGTH(wrong); i++)
		assert_false(symbols_function_matches(symbols, area, wrong[i]));
}

static void source_text_is_only_from_before_the_build(void **state)
{
	(void)state;
	RUN_SHELL("printf 'one\\n\\t two' >program && touch -d @100 program");
	struct source_text cache = {0};
	uint64_t written = UINT64_C(100000000000);
	struct trail_module built = {.modified = written};
	struct trail_module older = {.modified = written - 1};
	struct trail_module newer = {.modified = UINT64_MAX};
	assert_string_equal(source_text_line(&cache, NULL, &built, program, 2), "two");
	assert_null(source_text_line(&cache, NULL, &older, program, 2));
	assert_null(source_text_line(&cache, NULL, &built, program, 3));
	assert_null(source_text_line(&cache, NULL, &newer, folder, 1));
	source_text_release(&cache);
}

/* Whatever a file with the right build id holds, its functions still tile it. */
static void damaged_binary_is_survived(void **state)
{
	(void)state;
	RUN_SHELL("strip -g -o program " SHAPES);
	record_program();
	static uint8_t sound[1 << 16];
	static uint8_t bytes[sizeof(sound)];
	FILE *file = fopen(program, "r+");
	size_t size = fread(sound, 1, sizeof(sound), file);
	assert_in_range(size, 1000, sizeof(sound) - 1);

	unsigned seed = 1;
	for (int round = 0; round < 1500; round++) {
		memcpy(bytes, sound, size);
		for (int i = 0; i < 40; i++)
			bytes[(size_t)rand_r(&seed) % size] = (uint8_t)rand_r(&seed);
		symbols_destroy(TAKE(symbols));
		assert_int_equal(pwrite(fileno(file), bytes, size, 0), size);
		forget_symbols();
		for (uint64_t offset = 0, until = 0; offset < size; offset = until) {
			assert_non_null(symbols_function(symbols, MODULE, offset, &until)->name);
			assert_true(until > offset);
		}
	}
	assert_int_equal(fclose(file), 0);
}

#define TEST(name, state) cmocka_unit_test_prestate_setup_teardown(name, set_up, tear_down, state)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(whole_binary, SHAPES),
		TEST(whole_binary, SHAPES_FIXED),
		TEST(stripped_binary_keeps_its_functions_apart, NULL),
		TEST(debug_link, ""),
		TEST(debug_link, "-R .note.gnu.build-id"),
		TEST(debug_file_by_build_id_outlives_the_binary, SHAPES),
		TEST(debug_file_by_build_id_outlives_the_binary, SHAPES_FIXED),
		TEST(changed_binary_is_never_used, NULL),
		TEST(without_a_build_id_the_time_must_match, NULL),
		TEST(patterns_mean_what_people_type, NULL),
		TEST(source_text_is_only_from_before_the_build, NULL),
		TEST(damaged_binary_is_survived, NULL),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
