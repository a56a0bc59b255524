/* Sound logs give the steps that they were made from, and damaged ones an end. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>

#include "fuzz/state_target.h"
#include "trail/state_log.h"

#define THREADS 3
#define TURNS 30

/* Returns the steps that it should take. */
static size_t make_log(unsigned seed, struct bytes_out *out)
{
	struct state_payload threads[THREADS] = {0};
	uint64_t indexes[THREADS] = {1, 1, 1};
	size_t steps = 1;
	unsigned holder = 0;
	for (uint8_t turn = 1; turn <= TURNS; turn++) {
		state_payload_add(&threads[holder], indexes[holder],
				  (uint8_t[]){STATE_TURN, 1, turn}, 3);
		steps += 2;
		for (int calls = 1 + rand_r(&seed) % 4; calls > 0; calls--, steps += 2) {
			indexes[holder] += 1 + (uint64_t)rand_r(&seed) % 100;
			state_payload_add(&threads[holder], indexes[holder],
					  (uint8_t[]){STATE_WRITE, 1, 8, 1, 2}, 5);
		}
		holder = turn < THREADS ? turn
					: (holder + 1 + (unsigned)rand_r(&seed) % 2) % THREADS;
	}
	for (unsigned i = 0; i < THREADS; i++, steps++) {
		put_bytes(out, threads[i].bytes.data, threads[i].bytes.size);
		put_bytes(out, "\xff\xff", 2);
		bytes_release(&threads[i].bytes);
	}
	return steps;
}

static void sound_logs_are_walked_whole(void **unused)
{
	(void)unused;
	for (unsigned seed = 1; seed <= 100; seed++) {
		AUTO_BYTES struct bytes_out log = {0};
		size_t steps = make_log(seed, &log);
		assert_int_equal(fuzz_state(log.data, log.size), steps);
	}
}

static void damaged_logs_come_to_an_end(void **unused)
{
	(void)unused;
	unsigned shortened = 0;
	for (unsigned round = 1; round <= 3000; round++) {
		AUTO_BYTES struct bytes_out log = {0};
		unsigned seed = round;
		size_t steps = make_log(seed, &log);
		for (int changes = 1 + rand_r(&seed) % 4; changes > 0; changes--)
			log.data[(size_t)rand_r(&seed) % log.size] =
				(uint8_t)(rand_r(&seed) >> round % 28);
		shortened += fuzz_state(log.data, log.size) < steps;
	}
	assert_true(shortened > 1000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sound_logs_are_walked_whole),
		cmocka_unit_test(damaged_logs_come_to_an_end),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
