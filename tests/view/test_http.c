#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "base/array.h"
#include "fuzz/http_target.h"
#include "fuzz/mutants.h"
#include "view/http.h"

static const char sample[] = "GET /secret/events?text=a+b%3c%C3%A9&to=7 HTTP/1.1\r\n"
			     "Accept: */*\r\nhOST: \tlocalhost:80 \r\n\r\n";

static void the_parts_are_told_apart(void **unused)
{
	(void)unused;
	AUTO_FREE char *head = strdup(sample);
	struct http_request request;
	assert_int_equal(http_parse(head, &request), HTTP_OK);
	assert_string_equal(request.path, "/secret/events");
	assert_string_equal(request.host, "localhost:80");
	assert_string_equal(http_parameter(&request, "text"), "a b<é");
	assert_string_equal(http_parameter(&request, "to"), "7");
	assert_null(http_parameter(&request, "from"));
}

static void malformed_requests_are_refused(void **unused)
{
	(void)unused;
	static const char *const heads[] = {
		"",
		"GET\r\n\r\n",
		"GET / HTTP/1.1\r\n\r\n",
		"GET / HTTP/1.1\r\nHost: localhost\r\n",
		"GET / HTTP/1.1\r\nHost: a\r\nHost: localhost\r\n\r\n",
		"GET / HTTP/1.1\r\nHost : localhost\r\n\r\n",
		"GET http://a/ HTTP/1.1\r\nHost: localhost\r\n\r\n",
		"GET /?a=%0 HTTP/1.1\r\nHost: localhost\r\n\r\n",
		"GET /?a=%00 HTTP/1.1\r\nHost: localhost\r\n\r\n",
		"GET /?a=&b=&c=&d=&e=&f=&g=&h=&i= HTTP/1.1\r\nHost: localhost\r\n\r\n",
	};
	for (size_t i = 0; i < ARRAY_LENGTH(heads); i++) {
		AUTO_FREE char *head = strdup(heads[i]);
		assert_int_equal(http_parse(head, &(struct http_request){0}), HTTP_BAD_REQUEST);
	}
}

static void only_loopback_names_pass(void **unused)
{
	(void)unused;
	static const char *const good[] = {"127.0.0.1:8", "LOCALHOST", "[::1]:8"};
	static const char *const bad[] = {
		"",	      "localhost.invalid", "127.0.0.1.invalid:8", "localhost:8.invalid",
		"localhost:", "127.0.0.10"};
	for (size_t i = 0; i < ARRAY_LENGTH(good); i++)
		assert_true(http_is_loopback(good[i]));
	for (size_t i = 0; i < ARRAY_LENGTH(bad); i++)
		assert_false(http_is_loopback(bad[i]));
}

static void mutants_parse_or_are_refused(void **unused)
{
	(void)unused;
	assert_in_range(feed_mutants(fuzz_http, sample, strlen(sample), 50000), 1000, 49000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_parts_are_told_apart),
		cmocka_unit_test(malformed_requests_are_refused),
		cmocka_unit_test(only_loopback_names_pass),
		cmocka_unit_test(mutants_parse_or_are_refused),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
