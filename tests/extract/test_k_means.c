#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "extract/k_means.h"
#include "extract/random.h"

/* Point i lies near the (i % kinds)th corner. */
static struct point *plant(size_t count, size_t kinds, uint64_t seed)
{
	struct point *points = calloc(count, sizeof(*points));
	assert_non_null(points);
	for (size_t i = 0; i < count; i++) {
		for (size_t j = 0; j < POINT_DIMENSIONS; j++)
			points[i].at[j] = (float)((j == i % kinds) + random_fraction(&seed) / 100);
		points[i].weight = 1 + random_fraction(&seed);
	}
	return points;
}

static void finds_planted_clusters(void **state)
{
	(void)state;
	for (uint64_t seed = 1; seed <= 6; seed++) {
		size_t kinds = 1 + seed, count = seed % 2 ? 120 : 2500;
		struct point *points = plant(count, kinds, seed);
		assert_int_equal(k_means_choose_k(points, count, 9, seed), kinds);
		assert_int_equal(k_means_cluster(points, count, kinds, seed), kinds);
		for (size_t i = 0; i < count; i++)
			assert_int_equal(points[i].cluster, i % kinds);
		free(points);
	}
}

static void equal_points_make_one_cluster(void **state)
{
	(void)state;
	struct point points[5] = {
		{.weight = 1}, {.weight = 1}, {.weight = 2}, {.weight = 1}, {.weight = 9}};
	assert_int_equal(k_means_choose_k(points, 5, 30, 1), 1);
	assert_int_equal(k_means_cluster(points, 5, 30, 1), 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(finds_planted_clusters),
		cmocka_unit_test(equal_points_make_one_cluster),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
