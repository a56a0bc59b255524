/* Makes real system calls, and compares the bytes that change with those that are reported. */
#ifndef TESTS_ISA_KERNEL_ORACLE_H
#define TESTS_ISA_KERNEL_ORACLE_H

#include <sys/syscall.h>

#include "isa/syscall_outputs.h"

enum {
	ARENA_SIZE = 4 * 4096,
};

/* Every buffer lies in the arena, which a page with no access follows. Each call leaves a copy of
 * it in `outcome`, and fills it with a pattern again. */
extern uint8_t *arena;
extern uint8_t outcome[ARENA_SIZE];
extern const struct syscall_memory own_memory;

struct expected_call {
	int line;
	int error;    /* that it must fail with, or 0 */
	size_t slack; /* how many reported bytes may stay unchanged under both patterns */
	uint64_t words[7];
};

/* Runs the scenario in `*state` under each pattern. It must make the same calls both times. */
void kernel_oracle_run(void **state);

/* Gives the result, or a negative errno. Skips the test if this kernel lacks the call. */
int64_t kernel_oracle_call(const struct expected_call *call);

#define WORDS(a, b, c, d, e, f, g, ...) \
	(uint64_t)(a), (uint64_t)(b), (uint64_t)(c), (uint64_t)(d), (uint64_t)(e), (uint64_t)(f), \
		(uint64_t)(g)
#define FAILS(error, slack, ...) \
	kernel_oracle_call(&(struct expected_call){ \
		__LINE__, error, slack, {WORDS(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)}})
#define WITHIN(slack, ...) FAILS(0, slack, __VA_ARGS__)
#define EXACT(...) WITHIN(0, __VA_ARGS__)

#endif
