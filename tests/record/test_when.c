#include <signal.h>

#include "fuzz/mutants.h"
#include "fuzz/recorder_targets.h"
#include "record/when.h"

static const struct {
	const char *text;
	struct when meaning;
} forms[] = {
	{"main", {WHEN_FUNCTION, .function = "main"}},
	{"parse#3", {WHEN_FUNCTION, .function = "parse", .nth = 3}},
	{"function:exit", {WHEN_FUNCTION, .function = "exit"}},
	{"function:SIGN#2", {WHEN_FUNCTION, .function = "SIGN", .nth = 2}},
	{"a::{lambda()#1}::run", {WHEN_FUNCTION, .function = "a::{lambda()#1}::run"}},
	{"0x40Ab#7", {WHEN_ADDRESS, "0x40Ab", .address = 0x40ab, .nth = 7}},
	{"0xffffffffffffffff", {WHEN_ADDRESS, "0xffffffffffffffff", .address = UINT64_MAX}},
	{"1.5s", {WHEN_TIME, .nanoseconds = 1500000000}},
	{"3m", {WHEN_TIME, .nanoseconds = 180000000000}},
	{".25ms", {WHEN_TIME, .nanoseconds = 250000}},
	{"SIGUSR1", {WHEN_SIGNAL, .signal = SIGUSR1}},
	{"signal:hup", {WHEN_SIGNAL, .signal = SIGHUP}},
	{"signal:40", {WHEN_SIGNAL, .signal = 40}},
	{"slow:a::b:10us", {WHEN_SLOW_CALL, "a::b", .nanoseconds = 10000}},
	{"slow:f:50000", {WHEN_SLOW_CALL, "f", .instructions = 50000}},
	{"crash", {.kind = WHEN_CRASH}},
	{"exit", {.kind = WHEN_EXIT}},
	{"manual", {.kind = WHEN_MANUAL}},
};

TEST(each_form_has_its_meaning)
{
	for (size_t i = 0; i < ARRAY_LENGTH(forms); i++) {
		const struct when *wanted = &forms[i].meaning;
		struct when when = {0};
		succeeds(when_parse(forms[i].text, &when));
		assert_string_equal(when.function, wanted->function);
		if (when.kind != wanted->kind || when.address != wanted->address ||
		    when.nth != wanted->nth || when.nanoseconds != wanted->nanoseconds ||
		    when.instructions != wanted->instructions || when.signal != wanted->signal)
			fail_msg("%s is misread", forms[i].text);
	}
}

TEST(mistakes_are_explained)
{
	static const char *const mistakes[][2] = {
		{"", "name takes"},
		{"#3", "name takes"},
		{"f#0", "count from 1"},
		{"f#", "count from 1"},
		{"5", "needs a unit"},
		{"-1s", "needs a unit"},
		{"0s", "needs a unit"},
		{"1e3s", "needs a unit"},
		{"0x", "an address"},
		{"0x0", "an address"},
		{"0x-1", "an address"},
		{"0x10000000000000000", "an address"},
		{"SIGKILL", "can't be caught"},
		{"signal:0", "no such signal"},
		{"signal:65", "no such signal"},
		{"slow:f", "slow:FUNCTION"},
		{"slow:f:0", "slow:FUNCTION"},
		{"slow::1s", "name takes"},
	};
	struct when when;
	for (size_t i = 0; i < ARRAY_LENGTH(mistakes); i++)
		fails(when_parse(mistakes[i][0], &when), TRAIL_ERROR_ARGUMENT, mistakes[i][1]);

	char name[WHEN_NAME_BYTES + 1] = {0};
	memset(name, 'f', WHEN_NAME_BYTES);
	fails(when_parse(name, &when), TRAIL_ERROR_ARGUMENT, "name takes");
	succeeds(when_parse(name + 1, &when));
}

TEST(sizes_are_in_powers_of_1024)
{
	uint64_t bytes = 0;
	assert_true(parse_size("65536", &bytes) && bytes == 65536);
	assert_true(parse_size("64MB", &bytes) && bytes == 67108864);
	assert_true(parse_size("1.5GiB", &bytes) && bytes == 1610612736);
	static const char *const mistakes[] = {"",    ".",   "M",    "0",   "-1",
					       "1 M", "1e3", "0x10", "inf", "99999999999G"};
	for (size_t i = 0; i < ARRAY_LENGTH(mistakes); i++)
		assert_false(parse_size(mistakes[i], &bytes));
}

TEST(mutants_break_no_promise)
{
	size_t accepted = 0;
	for (size_t i = 0; i < ARRAY_LENGTH(forms); i++)
		accepted += feed_mutants(fuzz_when, forms[i].text, strlen(forms[i].text), 1000);
	assert_in_range(accepted, 1000, 1000 * (ARRAY_LENGTH(forms) - 1));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_form_has_its_meaning),
		cmocka_unit_test(mistakes_are_explained),
		cmocka_unit_test(sizes_are_in_powers_of_1024),
		cmocka_unit_test(mutants_break_no_promise),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
