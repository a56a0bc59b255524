/* `ring_load toss`: takes unpredictable branches, the same ones in every run.
 * `ring_load crash`: does that beside one idle and two busy threads, and then faults.
 * `ring_load jit [ROUNDS]`: one thread sleeps while two run code that is new each time. */
#include "check.h"

#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
	TOSSES = 12000000,
	CODE_BYTES = 1 << 14,
};

static long rounds = 40;

__attribute__((noinline)) static void heads(void)
{
	__asm__ volatile("");
}

static void toss(long times)
{
	for (uint64_t state = 1; times-- > 0;) {
		state = state * 6364136223846793005U + 1442695040888963407U;
		if (state >> 63)
			heads();
	}
}

/* It faults at its first instruction, on a page where nothing has run. */
__attribute__((noinline, aligned(4096))) static void crash(volatile int *nowhere)
{
	*nowhere = 1;
}

__attribute__((aligned(4096))) static void *stay_busy(void *unused)
{
	toss(INT64_MAX);
	return unused;
}

static void *stay_idle(void *unused)
{
	pause();
	return unused;
}

/* Each piece is `mov $N, %eax` and a jump to the next. */
static void *run_new_code(void *unused)
{
	uint32_t number = 0;
	for (long round = 0; round < rounds; round++) {
		uint8_t *code = mmap(NULL, CODE_BYTES, PROT_READ | PROT_WRITE,
				     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		require("mmap", code != MAP_FAILED);
		uint8_t *at = code;
		for (; at + 9 < code + CODE_BYTES; at += 8) {
			number = number * 1664525 + 1013904223;
			memcpy(at, (uint8_t[]){0xb8, 0, 0, 0, 0, 0xeb, 1, 0xcc}, 8);
			memcpy(at + 1, &number, sizeof number);
		}
		*at = 0xc3;
		require("mprotect", !mprotect(code, CODE_BYTES, PROT_READ | PROT_EXEC));
		require("the new code ran", ((uint32_t(*)(void))code)() == number);
		munmap(code, CODE_BYTES);
	}
	return unused;
}

static pthread_t start(void *(*work)(void *))
{
	pthread_t thread;
	require("pthread_create", !pthread_create(&thread, NULL, work, NULL));
	return thread;
}

int main(int argc, char **argv)
{
	require("a mode is given", argc > 1);
	if (strcmp(argv[1], "toss") == 0) {
		toss(TOSSES);
		return 0;
	}
	start(stay_idle);
	if (strcmp(argv[1], "crash") == 0) {
		start(stay_busy);
		start(stay_busy);
		toss(TOSSES);
		crash((volatile int *)(uintptr_t)argc);
	}
	rounds = argc > 2 ? strtol(argv[2], NULL, 10) : rounds;
	pthread_t other = start(run_new_code);
	run_new_code(NULL);
	return pthread_join(other, NULL);
}
