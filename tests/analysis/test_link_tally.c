#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "analysis/link_tally.h"
#include "base/cleanup.h"

#define NUMBERS 700u

/* There are more links than slots, and some counts pass 32 bits. */
static void agrees_with_a_plain_table(void **state)
{
	(void)state;
	AUTO_FREE uint64_t *expected = calloc((size_t)NUMBERS * NUMBERS, sizeof(*expected));
	struct link_tally tally = {0};
	unsigned seed = 1;
	size_t distinct = 0;
	for (unsigned i = 0; i < 1000000; i++) {
		bool is_huge = i % 50000 == 0;
		uint32_t from = is_huge ? 0 : (uint32_t)rand_r(&seed) % NUMBERS;
		uint32_t to = is_huge ? 1 : 1 + (uint32_t)rand_r(&seed) % (NUMBERS - 1);
		uint32_t times = is_huge ? 1u << 30 : 1;
		assert_true(link_tally_expect(&tally, i < 700000 ? NUMBERS : 100000, times));
		link_tally_claim(&tally, from, to)->count += times;
		distinct += !expected[from * NUMBERS + to];
		expected[from * NUMBERS + to] += times;
	}
	assert_true(link_tally_settle(&tally));
	assert_int_equal(tally.count, distinct);
	for (const struct run_link *link = tally.links; link < tally.links + tally.count; link++)
		assert_int_equal(link->count, expected[link->from * NUMBERS + link->to]);
	free(tally.links);
	link_tally_release(&tally);
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(agrees_with_a_plain_table)};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
