#include "analysis/normal_model.h"
#include "analysis/rules.h"
#include "base/array.h"
#include "fuzz/mutants.h"
#include "fuzz/rules_target.h"

static const char sample[] = "\xef\xbb\xbf# A comment\r\n"
			     "rule first once \"say \\\"what\\\"\"\r\n"
			     "\tcall a|\"b<int>\" not from c* # more\r\n"
			     "\tunless result read|write failed value<=-1\r\n"
			     "\tnext return stray | unmatched length < 0x10 times 3 within 50\r\n"
			     "rule second\n"
			     "  syscall openat path /etc/* arg3 & 01 in libc*\n"
			     "  signal SIGSEGV under main";

static void every_part_is_read(void **unused)
{
	(void)unused;
	AUTO_RULES struct rules rules = {0};
	assert_null(rules_parse(&rules, "f", sample, strlen(sample)));
	assert_int_equal(rules.rule_count, 2);
	assert_true(rules.rules[0].is_once);
	assert_string_equal(rules.rules[0].description, "say \"what\"");
	assert_string_equal(rules.patterns[1], "b<int>");
	assert_int_equal(rules.rules[0].end_state, 4);
	assert_int_equal(rules.steps[2].within, 50);
	assert_int_equal(rules.tests[4].comparison, COMPARE_LESS | COMPARE_EQUAL);
	assert_int_equal(rules.tests[4].number, UINT64_MAX);
	assert_int_equal(rules.tests[5].number, ACT_STRAY | ACT_UNMATCHED);
}

static void mistakes_have_their_line_and_column(void **unused)
{
	(void)unused;
	static const char *const cases[][2] = {
		{"", "f:1:1: there are no rules"},
		{"\xff\xfer", "f:1:1: this is UTF-16"},
		{"\xef\xbb\xbf call a", "f:1:2: expected 'rule NAME'"},
		{"rule a\r\n\r\n\tcal b", "f:3:2: unknown step 'cal'; did you mean 'call'?"},
		{"rule a\r\treturn stary", "f:2:9: unknown condition 'stary'"},
		{"rule a\ncall \xc3\xa9 stray", "f:2:8: 'stray' does not apply to 'call'"},
		{"rule a\ncall \xe9", "f:2:6: byte 0xe9"},
		{"rule a\nsyscall opnat", "f:2:9: unknown system call 'opnat'; did you mean"},
		{"rule a\nsignal SEGV", "f:2:8: unknown signal"},
		{"rule a\ncall \"b", "f:2:6: this quote is never closed"},
		{"rule a\ncall b |", "f:2:9: expected a name"},
		{"rule a\nreturn length = 3", "f:2:15: expected =="},
		{"rule a\nreturn length < 1,000", "f:2:17: expected a number"},
		{"rule a\nreturn times 0", "f:2:14: expected a whole number"},
		{"rule a\nreturn times 4000\n jump times 4000", "f:3:2: rules may have 4096"},
		{"rule a\n next jump", "f:2:2: 'next', 'unless' and 'within' need"},
		{"rule a\njump\n unless jump\n\n", "f:3:2: 'unless' needs a step after it"},
		{" rule a\nrule b\njump", "f:1:2: this rule has no steps"},
		{"rule a\njump\nrule a", "f:3:6: there is already a rule"},
	};
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		AUTO_RULES struct rules rules = {0};
		fails(rules_parse(&rules, "f", cases[i][0], strlen(cases[i][0])),
		      TRAIL_ERROR_ARGUMENT, cases[i][1]);
	}
}

static void mutants_of_rules_are_survived(void **unused)
{
	(void)unused;
	assert_in_range(feed_mutants(fuzz_rules, sample, strlen(sample), 1500), 1, 1499);
}

static void a_model_is_kept_or_refused(void **unused)
{
	(void)unused;
	AUTO_MODEL struct normal_model model = {0};
	AUTO_MODEL struct normal_model again = {0};
	AUTO_BYTES struct bytes_out bytes = {0};
	/* The runs have features 0 to 9, 5 to 14 and 10 to 21. */
	for (uint64_t run = 0; run < 3; run++) {
		struct pair_map features = {0};
		for (uint64_t i = 0; i < (run == 2 ? 12 : 10); i++)
			assert_true(pair_map_add(&features, (struct pair){5 * run + i, 4}, 1));
		assert_null(model_learn(&model, &features));
		pair_map_release(&features);
	}
	uint64_t tolerance;
	model_encode(&model, &bytes);
	assert_null(model_decode("m", bytes.data, bytes.size, &again));
	assert_null(model_tolerance(&again, &tolerance));
	assert_int_equal(again.features.count, 22);
	assert_int_equal(tolerance, 7);
	for (size_t size = 0; size < bytes.size; size++)
		assert_false(fuzz_rules(bytes.data, size));
	assert_in_range(feed_mutants(fuzz_rules, bytes.data, bytes.size, 2000), 0, 400);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_part_is_read),
		cmocka_unit_test(mistakes_have_their_line_and_column),
		cmocka_unit_test(mutants_of_rules_are_survived),
		cmocka_unit_test(a_model_is_kept_or_refused),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
