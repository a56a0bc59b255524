/* Parsing command lines, numbers for people, and what `doctor` makes of mock machines. */
#include "cli/machine.h"
#include "cli/options.h"
#include "support/oracle_pipe.h"

/* cmocka has a print_error too. */
#define print_error terminal_print_error
#include "cli/terminal.h"
#undef print_error

static const char *const colours[] = {"red", "green", NULL};
static const struct command_option options[] = {
	{"test-left", 'l', .group = 1},
	{"test-right", 'r', .group = 1},
	{"test-count", 'n', OPTION_NUMBER, "N", .minimum = 1},
	{"test-colour", .kind = OPTION_CHOICE, .value = "NAME", .choices = colours},
	{0},
};
static const struct command reading = {"read", .operands = OPERANDS_TRAIL, .options = options};
static const struct command running = {"run", .operands = OPERANDS_PROGRAM, .options = options};

#define WORDS(...) ((char *[]){__VA_ARGS__, NULL})

static void assert_says(const char *text, const char *part)
{
	if (!strstr(text, part))
		fail_msg("'%s' lacks '%s'", text, part);
}

static void assert_refused(char **words, const char *complaint)
{
	struct arguments arguments;
	struct trail_error *error = arguments_parse(&reading, words, &arguments);
	assert_non_null(error);
	assert_says(trail_error_message(error), complaint);
	trail_error_destroy(error);
	arguments_release(&arguments);
}

static void options_take_every_usual_spelling(void **state)
{
	(void)state;
	char **const lines[] = {
		WORDS("-ln7", "a"),
		WORDS("a", "-l", "-n", "7"),
		WORDS("--test-count=7", "a", "--test-left"),
		WORDS("--test-left", "--test-count", "7", "--", "a"),
		NULL,
	};
	for (char **const *line = lines; *line; line++) {
		struct arguments arguments;
		assert_null(arguments_parse(&reading, *line, &arguments));
		assert_true(argument_flag(&arguments, "test-left"));
		assert_int_equal(argument_number(&arguments, "test-count", 0), 7);
		assert_int_equal(arguments.operand_count, 1);
		assert_string_equal(arguments.operands[0], "a");
		arguments_release(&arguments);
	}
}

static void a_program_keeps_its_own_options(void **state)
{
	(void)state;
	struct arguments arguments;
	char **words = WORDS("-r", "ls", "-l", "--");
	assert_null(arguments_parse(&running, words, &arguments));
	assert_false(argument_flag(&arguments, "test-left"));
	assert_int_equal(arguments.operand_count, 3);
	assert_string_equal(arguments.operands[2], "--");
	arguments_release(&arguments);
}

static void mistakes_are_explained(void **state)
{
	(void)state;
	assert_refused(WORDS("--test-cuont=1"), "did you mean --test-count?");
	assert_refused(WORDS("-n"), "needs a value");
	assert_refused(WORDS("-n0"), "from 1 up");
	assert_refused(WORDS("-lr"), "can't be used with --test-left");
	assert_refused(WORDS("--test-left=1"), "takes no value");
	assert_refused(WORDS("--test-colour=blue"), "red, green");
	assert_refused(WORDS("a", "b"), "unexpected argument 'b'");
}

static void flags_win_over_the_environment(void **state)
{
	(void)state;
	setenv("BACKTRAIL_TEST_LEFT", "yes", true);
	setenv("BACKTRAIL_TEST_COUNT", "3", true);
	setenv("BACKTRAIL_TEST_COLOUR", "green", true);
	struct arguments arguments;
	char **words = WORDS("-r", "-n4");
	assert_null(arguments_parse(&reading, words, &arguments));
	assert_false(argument_flag(&arguments, "test-left"));
	assert_int_equal(argument_number(&arguments, "test-count", 0), 4);
	assert_int_equal(argument_choice(&arguments, "test-colour", 0), 1);
	arguments_release(&arguments);

	setenv("BACKTRAIL_TEST_COUNT", "many", true);
	assert_refused(WORDS("a"), "BACKTRAIL_TEST_COUNT");
	unsetenv("BACKTRAIL_TEST_LEFT");
	unsetenv("BACKTRAIL_TEST_COUNT");
	unsetenv("BACKTRAIL_TEST_COLOUR");
}

static void numbers_read_well(void **state)
{
	(void)state;
	assert_string_equal(format_count(999).text, "999");
	assert_string_equal(format_count(UINT64_MAX).text, "18,446,744,073,709,551,615");
	assert_string_equal(format_size(999).text, "999 bytes");
	assert_string_equal(format_size(999960).text, "1.0 MB");
	assert_string_equal(format_duration(12345678).text, "12.3 ms");
	assert_string_equal(format_signal(99).text, "signal 99");
}

static void hardware_is_found_or_its_absence_explained(void **state)
{
	(void)state;
	char root[] = "/tmp/backtrail-test-XXXXXX";
	assert_non_null(mkdtemp(root));
	RUN_SHELL("cd %s && mkdir -p proc/sys/kernel && echo 'vendor_id : AuthenticAMD' "
		  ">proc/cpuinfo",
		  root);
	assert_says(machine_find_tracer(root, "intel_pt").detail, "needs an Intel");
	assert_says(machine_find_tracer(root, "cs_etm").detail, "needs an Arm");
	RUN_SHELL("printf 'vendor_id : GenuineIntel\\nflags : fpu hypervisor\\n' >%s/proc/cpuinfo",
		  root);
	assert_says(machine_find_tracer(root, "intel_pt").detail, "virtual machine");
	assert_false(machine_find_tracer(root, "intel_pt").present);

	RUN_SHELL("cd %s && pt=sys/bus/event_source/devices/intel_pt && mkdir -p $pt && "
		  "echo 8 >$pt/type && echo 3 >proc/sys/kernel/perf_event_paranoid",
		  root);
	assert_true(machine_find_tracer(root, "intel_pt").present);
	assert_says(machine_find_tracer(root, "intel_pt").detail, "perf_event_paranoid");
	assert_false(machine_find_tracer(root, "intel_bts").present);

	RUN_SHELL("cd %s && touch qemu-img qemu-arm && chmod +x qemu-img", root);
	assert_false(machine_find_qemu(root).present);
	assert_false(machine_find_qemu(NULL).present);
	RUN_SHELL("chmod +x %s/qemu-arm", root);
	assert_says(machine_find_qemu(root).detail, "has 1 QEMU emulator");
	RUN_SHELL("rm -r %s", root);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(options_take_every_usual_spelling),
		cmocka_unit_test(a_program_keeps_its_own_options),
		cmocka_unit_test(mistakes_are_explained),
		cmocka_unit_test(flags_win_over_the_environment),
		cmocka_unit_test(numbers_read_well),
		cmocka_unit_test(hardware_is_found_or_its_absence_explained),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
