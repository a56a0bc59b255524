#include "isa/kernel_oracle.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "isa/linux.h"
#include "support/oracle_pipe.h"

enum {
	PAGE = 4096,
	CALLS_MAX = 256,
	CHANGED = 1,
	REPORTED = 2,
};

uint8_t *arena;
uint8_t outcome[ARENA_SIZE];

static const uint8_t patterns[] = {0x55, 0xaa};
static size_t round_index, call_index;
static uint8_t marks[CALLS_MAX][ARENA_SIZE];

static bool read_own(void *to, uint64_t from, size_t size)
{
	struct iovec local = {to, size}, remote = {(void *)from, size};
	return syscall(SYS_process_vm_readv, getpid(), &local, 1, &remote, 1, 0) == (long)size;
}

static void mark(void *context, uint64_t address, uint64_t size)
{
	uint64_t offset = address - (uintptr_t)arena;
	if (offset > ARENA_SIZE || size > ARENA_SIZE - offset || !size)
		fail_msg("a report of %" PRIu64 " bytes at %#" PRIx64, size, address);
	memset((uint8_t *)context + offset, REPORTED, size);
}

static int64_t make_call(const uint64_t *words)
{
	long result =
		syscall((long)words[0], words[1], words[2], words[3], words[4], words[5], words[6]);
	return result == -1 ? -errno : result;
}

static int64_t query(uint64_t number, uint64_t a, uint64_t b, uint64_t c, uint64_t d)
{
	return make_call((uint64_t[7]){number, a, b, c, d});
}

static uint8_t reported[ARENA_SIZE];
const struct syscall_memory own_memory = {read_own, mark, reported, query};

int64_t kernel_oracle_call(const struct expected_call *call)
{
	static uint8_t before[ARENA_SIZE];
	const char *name = linux_syscall(TRAIL_ISA_X86_64, (uint32_t)call->words[0])->name;
	struct syscall_note note = {.number = call->words[0]};
	memcpy(note.arguments, call->words + 1, sizeof(note.arguments));
	memcpy(before, arena, ARENA_SIZE);
	memset(reported, 0, ARENA_SIZE);

	if (!syscall_outputs_prepare(&note, &own_memory))
		fail_msg("line %d: %s is unknown", call->line, name);
	int64_t result = make_call(call->words);
	syscall_outputs_report(&note, result, &own_memory);
	if (result == -ENOSYS) {
		print_message("this kernel has no %s\n", name);
		skip();
	}
	if (call->error ? result != -call->error : result < 0)
		fail_msg("line %d: %s gave %" PRId64, call->line, name, result);

	assert_true(call_index < CALLS_MAX);
	uint8_t *seen = marks[call_index++];
	size_t slack = 0;
	for (size_t i = 0; i < ARENA_SIZE; i++) {
		if (arena[i] != before[i] && !reported[i])
			fail_msg("line %d: %s wrote byte %zu unreported", call->line, name, i);
		seen[i] |= (uint8_t)(reported[i] | (arena[i] != before[i] ? CHANGED : 0));
		slack += seen[i] == REPORTED;
	}
	if (round_index && slack > call->slack)
		fail_msg("line %d: %s left %zu reported bytes alone", call->line, name, slack);

	memcpy(outcome, arena, ARENA_SIZE);
	memset(arena, patterns[round_index], ARENA_SIZE);
	return result;
}

void kernel_oracle_run(void **state)
{
	void (*scenario)(void) = *state;
	if (!arena)
		arena = mmap(NULL, ARENA_SIZE + PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
			     0);
	assert_int_equal(mprotect(arena, ARENA_SIZE, PROT_READ | PROT_WRITE), 0);
	memset(marks, 0, sizeof(marks));
	for (round_index = 0; round_index < sizeof(patterns); round_index++) {
		call_index = 0;
		memset(arena, patterns[round_index], ARENA_SIZE);
		scenario();
		assert_true(call_index > 0);
	}
}
