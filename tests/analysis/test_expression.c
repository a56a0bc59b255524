#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/expression.h"
#include "fuzz/expression_target.h"

static void the_parts_are_told_apart(void **unused)
{
	(void)unused;
	struct expression expression;
	assert_null(expression_parse("*cursor+0x10:4", &expression));
	assert_string_equal(expression.name, "cursor");
	assert_int_equal(expression.offset, 16);
	assert_int_equal(expression.size, 4);
	assert_true(expression.is_pointer);
}

static void random_text_parses_or_is_refused(void **unused)
{
	(void)unused;
	static const char *const pieces[] = {
		"*",  "$", "rax", "a", "::", ":",  "+", "-",
		"0x", "8", ".",	  "[", "]",  "->", " ", "99999999999999999999"};
	unsigned seed = 1;
	unsigned parsed = 0;
	for (int round = 0; round < 20000; round++) {
		char text[4 * EXPRESSION_NAME_MAX];
		char *end = text;
		for (int left = rand_r(&seed) % (round % 100 ? 7 : 200); left > 0; left--)
			end = stpcpy(end, pieces[rand_r(&seed) % 16]);
		parsed += fuzz_expression((const uint8_t *)text, (size_t)(end - text));
	}
	assert_in_range(parsed, 100, 19900);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_parts_are_told_apart),
		cmocka_unit_test(random_text_parses_or_is_refused),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
