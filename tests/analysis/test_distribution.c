#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "analysis/distribution.h"
#include "base/array.h"
#include "base/cleanup.h"

static int ascending(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static void check_histogram(const struct distribution *distribution, const uint64_t *sorted,
			    size_t count)
{
	struct histogram_bar bars[HISTOGRAM_BARS_MAX];
	size_t bar_count = distribution_histogram(distribution, bars);
	size_t next = 0;
	for (size_t i = 0; i < bar_count; i++)
		for (uint64_t k = 0; k < bars[i].count; k++)
			assert_in_range(sorted[next++], bars[i].low, bars[i].high);
	assert_int_equal(next, count);
}

/* Returns how many percentiles were approximate. */
static size_t compare_with_sorting(size_t count)
{
	unsigned short random[3] = {5, 6, (unsigned short)count};
	AUTO_FREE uint64_t *values = calloc(count, sizeof(*values));
	struct distribution *distribution = distribution_create();
	for (size_t i = 0; i < count; i++) {
		values[i] = i == 1 ? UINT64_MAX : (uint64_t)nrand48(random) >> i % 32;
		assert_true(distribution_add(distribution, values[i]));
	}
	qsort(values, count, sizeof(*values), ascending);

	struct distribution_summary summary = distribution_summary(distribution);
	assert_int_equal(summary.count, count);
	assert_int_equal(summary.minimum, values[0]);
	assert_int_equal(summary.maximum, values[count - 1]);
	check_histogram(distribution, values, count);

	size_t approximate = 0;
	for (unsigned thousandths = 1; thousandths <= 1000; thousandths++) {
		uint64_t expected = values[(count * thousandths + 999) / 1000 - 1];
		struct percentile found = distribution_percentile(distribution, thousandths);
		assert_in_range(found.value - expected, 0, found.exact ? 0 : expected / 256);
		approximate += !found.exact;
	}
	distribution_destroy(distribution);
	return approximate;
}

static void few_values_are_exact(void **state)
{
	(void)state;
	const size_t counts[] = {1, 2, 999, DISTRIBUTION_EXACT_MAX};
	for (size_t i = 0; i < ARRAY_LENGTH(counts); i++)
		assert_int_equal(compare_with_sorting(counts[i]), 0);
}

static void many_values_say_which_are_not(void **state)
{
	(void)state;
	assert_in_range(compare_with_sorting(DISTRIBUTION_EXACT_MAX + 1), 1, 800);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(few_values_are_exact),
		cmocka_unit_test(many_values_say_which_are_not),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
