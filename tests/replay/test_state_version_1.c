/* A trail with state, as format version 1 has it, must replay in every release.
 *
 * tests/data/version-1-state.trail holds one thread, whose code is mapped from a file at 0x10000:
 *
 *     mov $39, %eax; syscall; mov %rax, 0x20000; rdtsc; mov $60, %eax; syscall
 *
 * The first call gives 1234, the kernel writes "hello" at 0x20008, and rdtsc gives 77. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <backtrail/replay.h>

static void it_replays(void **unused)
{
	(void)unused;
	struct trail *trail = NULL;
	struct trail_replay *replay = NULL;
	const struct trail_verdict *verdict = NULL;
	const struct trail_registers *registers = NULL;
	char memory[13];
	assert_null(trail_open(SAMPLE, &trail));
	assert_true(trail_info(trail)->complete);
	assert_null(trail_replay_create(trail, NULL, &replay));
	assert_null(trail_replay_verify(replay, &verdict));
	assert_int_equal(verdict->instructions, 6);
	assert_int_equal(verdict->hashes, 1);

	assert_null(trail_replay_seek(replay, (struct trail_position){1, 5}));
	assert_null(trail_replay_registers(replay, 1, &registers));
	assert_int_equal(registers->general[TRAIL_RAX], 77);
	assert_null(trail_replay_read(replay, 0x20000, memory, sizeof(memory)));
	assert_memory_equal(memory, "\xd2\x04\0\0\0\0\0\0hello", sizeof(memory));

	assert_null(trail_replay_seek(replay, (struct trail_position){1, 3}));
	assert_null(trail_replay_registers(replay, 1, &registers));
	assert_int_equal(registers->general[TRAIL_RAX], 1234);
	assert_int_equal(registers->general[TRAIL_RIP], 0x10007);
	assert_int_equal(registers->vectors[0][0], 9);
	trail_replay_destroy(replay);
	trail_close(trail);
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(it_replays)};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
