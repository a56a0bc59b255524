/* What the trail's tests share: cmocka, checks on errors, and seeded numbers. */
#ifndef TESTS_TRAIL_TESTING_H
#define TESTS_TRAIL_TESTING_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <backtrail/cursor.h>
#include <cmocka.h>

#include "base/array.h"

#define TEST(name) static void name(__attribute__((unused)) void **state)

/* Like assert_true(), but analysers see that a failure does not return. */
#define REQUIRE(condition) \
	do { \
		if (!(condition)) { \
			fail_msg("%s", #condition); \
			abort(); \
		} \
	} while (0)

static inline void succeeds(struct trail_error *err)
{
	if (err) {
		fail_msg("%s", trail_error_message(err));
		abort();
	}
}

static inline void fails(struct trail_error *err, enum trail_error_code code, const char *words)
{
	REQUIRE(err);
	if (trail_error_code(err) != code || !strstr(trail_error_message(err), words))
		fail_msg("wanted error %d with '%s', got %d: %s", code, words,
			 trail_error_code(err), trail_error_message(err));
	trail_error_destroy(err);
}

/* SplitMix64. */
static inline uint64_t random_next(uint64_t *seed)
{
	uint64_t value = *seed += UINT64_C(0x9e3779b97f4a7c15);
	value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
	return value ^ value >> 31;
}

static inline uint32_t random_below(uint64_t *seed, size_t bound)
{
	REQUIRE(bound > 0);
	return (uint32_t)(random_next(seed) % bound);
}

#endif
