/* The parts of `backtrail vm` that need no QEMU. */
#include "base/array.h"
#include "fuzz/mutants.h"
#include "fuzz/vm_target.h"
#include "qemu/plugin/system/pc.h"
#include "qemu/plugin/system/task_layout.h"
#include "qemu/vm_scope.h"
#include "symbols/kallsyms.h"

#define WORDS (TASK_BYTES / sizeof(uint32_t))

static const char listing[] = "ffff8000 T _text\n"
			      "ffff8000 t head\r\n"
			      "not a symbol\n"
			      "ffff8100 t local_alias\n"
			      "ffff8100 T panic\n"
			      "ffff8200 D data\n"
			      "ffff9000 t probe\t[driver]\n"
			      "ffff8040 W weak\n"
			      "ffff9100 t last\t[driver]";

static const char description[] =
	"<target><feature name=\"core\"><reg name=\"r0\" bitsize=\"32\"/>"
	"<!-- <reg name=\"old\" bitsize=\"96\"/> --><reg name=\"pc\" bitsize=\"32\"/>"
	"<reg name=\"cpsr\" bitsize=\"32\" regnum=\"25\"/></feature>"
	"<feature name=\"org.gnu.gdb.arm.vfp\"><reg name=\"d0\" bitsize=\"64\"/></feature>"
	"<feature name=\"system\"><reg name=\"VBAR\" bitsize=\"32\"/></feature></target>";

/* Small numbers and zeros abound in a real one too. */
static void make_task(uint32_t *task, size_t pid_at, uint32_t pid, uint64_t *seed)
{
	for (size_t i = 0; i < WORDS; i++)
		task[i] = random_below(seed, 2) ? 0 : random_below(seed, 4);
	task[pid_at] = task[pid_at + 1] = pid;
	memset(task + WORDS / 2, 0, 16);
	memcpy(task + WORDS / 2, pid ? "other  " : "swapper", sizeof("swapper"));
}

static void test_finds_the_pid_among_lookalikes(void **state)
{
	(void)state;
	for (uint64_t round = 1; round <= 200; round++) {
		uint64_t seed = round;
		size_t pid_at = random_below(&seed, WORDS / 2 - 1);
		uint32_t task[WORDS];
		struct task_layout layout = {0};
		make_task(task, pid_at, 7, &seed);
		task_layout_learn(&layout, (uint8_t *)task, sizeof(task));
		for (uint32_t i = 0; i < 8 && !layout.is_known; i++) {
			make_task(task, pid_at, round % 2 && (i == 1 || i == 2) ? 3 - i : i, &seed);
			task_layout_learn(&layout, (uint8_t *)task, sizeof(task));
		}
		assert_true(layout.is_known);
		assert_int_equal(layout.pid_offset, pid_at * sizeof(uint32_t));
		assert_int_equal(layout.name_offset, TASK_BYTES / 2);
	}
}

static void test_finds_no_pid_in_a_kernel_that_has_booted(void **state)
{
	(void)state;
	struct task_layout layout = {0};
	for (uint32_t i = 0; i < 8; i++) {
		uint32_t task[WORDS] = {[10] = 300 * i, 300 * i};
		memcpy(task + 100, i ? "other    " : "swapper/0", sizeof("swapper/0"));
		task_layout_learn(&layout, (uint8_t *)task, sizeof(task));
	}
	assert_true(layout.is_hopeless && !layout.is_known);
}

static void test_finds_the_pc_only_once_no_other_word_equals_it(void **state)
{
	(void)state;
	static uint64_t cpu[2 * PC_SEARCH_BYTES / sizeof(uint64_t)];
	struct pc_finder finder;
	pc_finder_start(&finder, UINT64_MAX);
	for (uint64_t pc = 4; pc < 400; pc += 4) {
		cpu[30] = cpu[40] = pc;
		pc_finder_learn(&finder, cpu, pc);
	}
	assert_false(finder.is_found);
	cpu[40] = 1000;
	pc_finder_learn(&finder, cpu, 1000);
	cpu[40] = 2000;
	assert_true(finder.is_found);
	assert_int_equal(pc_finder_read(&finder), 2000);

	pc_finder_start(&finder, UINT32_MAX);
	for (uint64_t pc = 4; pc < 400; pc += 4)
		pc_finder_learn(&finder, (const void *)8, pc);
	assert_false(finder.is_found);
}

static void test_reads_kallsyms(void **state)
{
	(void)state;
	struct kallsyms list;
	REQUIRE(!kallsyms_parse(listing, sizeof(listing) - 1, &list));
	const struct {
		uint64_t address;
		const char *name;
	} cases[] = {{0xffff7fff, ""},	    {0xffff8000, "head"}, {0xffff8040, "weak"},
		     {0xffff81ff, "panic"}, {0xffff8200, ""},	  {0xffff9000, "probe"},
		     {0xffff9100, ""}};
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		const struct kallsyms_symbol *found = kallsyms_function_at(&list, cases[i].address);
		assert_string_equal(found ? found->name : "", cases[i].name);
	}
	assert_non_null(kallsyms_named(&list, "_text"));
	assert_null(kallsyms_named(&list, "probe"));
	kallsyms_release(&list);

	static const char hidden[] = "0000000000000000 T _text\n0000000000000000 T panic\n";
	struct trail_error *err = kallsyms_parse(hidden, sizeof(hidden) - 1, &list);
	REQUIRE(err);
	assert_non_null(strstr(trail_error_message(err), "as root"));
	trail_error_destroy(err);
}

static void test_cuts_a_name_as_linux_does(void **state)
{
	(void)state;
	static const char *const cases[][2] = {
		{"process:a-very-long-program-name", "process:a-very-long-pro"},
		{"task:/usr/bin/httpd", "task:httpd"},
		{"task:kworker/0:1", "task:kworker/0:1"},
		{"task:007", "task:7"},
		{"process:7z", "process:7z"},
	};
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		struct vm_scope scope;
		REQUIRE(!vm_scope_parse(cases[i][0], TRAIL_ISA_AARCH64, &scope));
		assert_string_equal(vm_scope_format(&scope).text, cases[i][1]);
	}
}

static void test_lays_out_core_and_floating_point_registers(void **state)
{
	(void)state;
	struct register_layout layout;
	REQUIRE(!layout_from_text(description, &layout));
	assert_int_equal(layout.pc, 1);
	assert_int_equal(layout.count, 27);
	assert_int_equal(layout.slots[25].offset, 8);
	assert_string_equal(layout.slots[26].name, "d0");
	assert_int_equal(layout.size, 20);
	register_layout_release(&layout);
}

static void test_survives_mutants(void **state)
{
	(void)state;
	static const char including[] = "<xi:include href=\"a\"/><feature name=\"a\"><reg "
					"name=\"pc\" bitsize=\"64\"/></feature>";
	const char *const samples[] = {listing,	 description,	 "process:/bin/name",
				       "task:/", "task:4194303", including};
	for (size_t i = 0; i < ARRAY_LENGTH(samples); i++) {
		fuzz_vm((const uint8_t *)samples[i], strlen(samples[i]));
		assert_true(feed_mutants(fuzz_vm, samples[i], strlen(samples[i]), 3000) > 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_finds_the_pid_among_lookalikes),
		cmocka_unit_test(test_finds_no_pid_in_a_kernel_that_has_booted),
		cmocka_unit_test(test_finds_the_pc_only_once_no_other_word_equals_it),
		cmocka_unit_test(test_reads_kallsyms),
		cmocka_unit_test(test_cuts_a_name_as_linux_does),
		cmocka_unit_test(test_lays_out_core_and_floating_point_registers),
		cmocka_unit_test(test_survives_mutants),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
