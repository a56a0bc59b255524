/* Text and JSON, against the C library's UTF-8 decoder and Jansson's parser. */
#include <errno.h>
#include <jansson.h>
#include <locale.h>
#include <math.h>
#include <wchar.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "support/oracle_pipe.h"

enum {
	ROUNDS = 50000,
	LENGTH = 6
};

/* Mostly bytes at the edges of UTF-8's ranges. */
static void random_text(unsigned *seed, char text[LENGTH + 1])
{
	static const char edges[] =
		"\"\\\n\033a\x7f\x80\x8f\x90\x9b\x9f\xa0\xae\xbf\xc0\xc2\xdf\xe0"
		"\xe2\xed\xef\xf0\xf4\xf5\xff";
	for (size_t i = 0; i < LENGTH; i++)
		text[i] = (char)(rand_r(seed) % 4 ? edges[(size_t)rand_r(seed) % strlen(edges)]
						  : 1 + rand_r(seed) % 255);
	text[LENGTH] = '\0';
}

static void decoding_matches_the_c_library(void **state)
{
	(void)state;
	assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
	unsigned seed = 1;
	for (int round = 0; round < ROUNDS; round++) {
		char text[LENGTH + 1];
		random_text(&seed, text);
		wchar_t wide = 0;
		size_t length = mbrtowc(&wide, text, LENGTH, &(mbstate_t){0});
		bool valid = length <= 4 && wide <= 0x10ffff;
		uint32_t character = 0;
		assert_int_equal(text_decode(text, &character), valid ? length : 0);
		assert_int_equal(character, valid ? wide : 0);
	}
}

static void escaped_text_has_only_whole_harmless_characters(void **state)
{
	(void)state;
	assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
	unsigned seed = 2;
	for (int round = 0; round < ROUNDS; round++) {
		char text[LENGTH + 1];
		random_text(&seed, text);
		char escaped[4 * LENGTH + 1] = "";
		FILE *out = fmemopen(escaped, sizeof(escaped), "w");
		size_t columns = text_write_escaped(out, text);
		assert_int_equal(fclose(out), 0);

		wchar_t wide[4 * LENGTH + 1];
		assert_int_equal(mbstowcs(wide, escaped, 4 * LENGTH + 1), columns);
		for (size_t i = 0; i < columns; i++)
			assert_true(wide[i] >= ' ' && (wide[i] < 0x7f || wide[i] >= 0xa0) &&
				    wide[i] != 0x202e);
	}
}

static void any_string_survives_a_parser(void **state)
{
	(void)state;
	unsigned seed = 3;
	for (int round = 0; round < ROUNDS; round++) {
		char text[LENGTH + 1];
		random_text(&seed, text);
		char document[128] = "";
		struct json_writer json = {.out = fmemopen(document, sizeof(document), "w")};
		json_put_string(&json, NULL, text);
		assert_int_equal(fclose(json.out), 0);

		json_t *parsed = json_loads(document, JSON_DECODE_ANY, NULL);
		json_t *original = json_string(text); /* NULL unless it is UTF-8 */
		assert_non_null(parsed);
		assert_true(original ? json_equal(parsed, original)
				     : strstr(json_string_value(parsed), "\uFFFD") != NULL);
		json_decref(parsed);
		json_decref(original);
	}
}

static void nested_values_survive_a_parser(void **state)
{
	(void)state;
	char document[512] = "";
	struct json_writer json = {.out = fmemopen(document, sizeof(document), "w")};
	json_open_object(&json, NULL);
	json_open_array(&json, "empty");
	json_close_array(&json);
	json_open_array(&json, "list");
	json_open_object(&json, NULL);
	json_put_signed(&json, "least", INT64_MIN);
	json_put_real(&json, "nan", NAN);
	json_close_object(&json);
	json_put_address(&json, NULL, UINT64_MAX);
	json_put_position(&json, NULL, (struct trail_position){2, 30});
	json_close_array(&json);
	json_close_object(&json);
	assert_int_equal(fclose(json.out), 0);

	json_t *parsed = json_loads(document, 0, NULL);
	json_t *expected = json_pack("{s[]s[{sIsn}ss]}", "empty", "list", "least",
				     (json_int_t)INT64_MIN, "nan", "0xffffffffffffffff", "2:30");
	assert_true(json_equal(parsed, expected));
	json_decref(parsed);
	json_decref(expected);
}

static void numbers_are_whole_and_fit(void **state)
{
	(void)state;
	uint64_t number = 0;
	assert_true(text_to_number("18446744073709551615", &number));
	const char *const bad[] = {"", "-1", "+1", " 1", "1 ", "0x1", "18446744073709551616", NULL};
	for (const char *const *text = bad; *text; text++)
		assert_false(text_to_number(*text, &number));
	assert_int_equal(number, UINT64_MAX);
}

static void wrapping_keeps_the_cause(void **state)
{
	(void)state;
	struct trail_error *error =
		error_wrap(error_system(ENOENT, "can't open %s", "a"), "step %d", 2);
	assert_int_equal(trail_error_code(error), TRAIL_ERROR_SYSTEM);
	assert_string_equal(trail_error_message(error),
			    "step 2: can't open a: No such file or directory");
	trail_error_destroy(error);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(decoding_matches_the_c_library),
		cmocka_unit_test(escaped_text_has_only_whole_harmless_characters),
		cmocka_unit_test(any_string_survives_a_parser),
		cmocka_unit_test(nested_values_survive_a_parser),
		cmocka_unit_test(numbers_are_whole_and_fit),
		cmocka_unit_test(wrapping_keeps_the_cause),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
