#include "engine/runtime/thread.h"

#include <asm/prctl.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/mman.h>

#define STACK_BYTES (16 * PAGE_BYTES)
#define SIGNAL_STACK_BYTES (12 * PAGE_BYTES)

enum {
	UNLOCKED,
	LOCKED,
	CONTENDED
};

static uint32_t lock_state;
static struct thread *threads;

static struct residue residue
	__attribute__((section(".residue"), used)) = {RESIDUE_MAGIC, false, runtime_end};

void residue_add(struct residue_area *area, uint64_t start, uint64_t size)
{
	*area = (struct residue_area){residue.areas, start, size};
	SHARED_STORE(residue.areas, area);
}

void residue_mark_left(void)
{
	SHARED_STORE(residue.has_left, true);
}

static uint64_t next_address;

void runtime_map_from(uint64_t address)
{
	next_address = address;
}

long runtime_map(uint64_t size, int protection)
{
	int placement = next_address ? MAP_FIXED_NOREPLACE : 0;
	long area = SYS(mmap, next_address, size, protection,
			MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | placement, -1, 0);
	if (next_address && !sys_failed(area))
		next_address += (size + PAGE_BYTES - 1) & -PAGE_BYTES;
	return area;
}

void space_lock(void)
{
	for (unsigned spins = 0; spins < 100; spins++) {
		uint32_t expected = UNLOCKED;
		if (__atomic_compare_exchange_n(&lock_state, &expected, LOCKED, false,
						__ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
			return;
		__builtin_ia32_pause();
	}
	while (__atomic_exchange_n(&lock_state, CONTENDED, __ATOMIC_ACQUIRE) != UNLOCKED)
		SYS(futex, &lock_state, FUTEX_WAIT_PRIVATE, CONTENDED);
}

void space_unlock(void)
{
	if (__atomic_exchange_n(&lock_state, UNLOCKED, __ATOMIC_RELEASE) == CONTENDED)
		SYS(futex, &lock_state, FUTEX_WAKE_PRIVATE, 1);
}

struct thread *thread_list(void)
{
	return threads;
}

/* From low to high: the signal stack, the runtime's stack, the thread. */
static struct thread *thread_map(void)
{
	const size_t size = SIGNAL_STACK_BYTES + STACK_BYTES + sizeof(struct thread);
	long area = runtime_map(size, PROT_READ | PROT_WRITE);
	if (sys_failed(area))
		return NULL;
	struct thread *thread =
		(struct thread *)((uint64_t)area + SIGNAL_STACK_BYTES + STACK_BYTES);
	thread->next = threads;
	threads = thread;
	residue_add(&thread->area, (uint64_t)area, size);
	return thread;
}

struct thread *thread_allocate(void)
{
	struct thread *thread = threads;
	while (thread && SHARED_LOAD(thread->in_use))
		thread = thread->next;
	if (!thread)
		thread = thread_map();
	if (!thread)
		return NULL;

	struct thread *next = thread->next;
	struct residue_area area = thread->area;
	memset(thread, 0, sizeof(*thread));
	thread->next = next;
	thread->area = area;
	thread->in_use = 1;
	thread->context.self = thread;
	thread->context.stack = (uint64_t)thread;
	thread->signals.alternate.ss_flags = SS_DISABLE;
	return thread;
}

void thread_adopt(struct thread *thread)
{
	stack_t stack = {
		.ss_sp = (char *)thread - STACK_BYTES - SIGNAL_STACK_BYTES,
		.ss_size = SIGNAL_STACK_BYTES,
	};
	if (SYS(arch_prctl, ARCH_SET_GS, thread) < 0 || SYS(sigaltstack, &stack, NULL) < 0)
		runtime_fail("can't set up a thread", "arch_prctl or sigaltstack was refused");
	thread->pid = (uint32_t)SYS(getpid);
	thread->tid = (uint32_t)SYS(gettid);
}

bool thread_may_restart(const struct thread *thread)
{
	return thread->context.registers[RAX] == SYS_restart_syscall;
}

uint64_t thread_begin_timed_wait(const struct thread *thread)
{
	uint64_t mask = UINT64_MAX;
	if (thread_may_restart(thread))
		SYS(rt_sigprocmask, SIG_SETMASK, &mask, &mask, sizeof(mask));
	return mask;
}

void thread_end_timed_wait(const struct thread *thread, uint64_t mask)
{
	if (thread_may_restart(thread))
		SYS(rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof(mask));
}

void thread_wait_for_bell(const struct thread *thread, struct bell *bell, uint32_t seen,
			  long microseconds)
{
	uint64_t mask = thread_begin_timed_wait(thread);
	bell_wait(bell, seen, microseconds);
	thread_end_timed_wait(thread, mask);
}

bool thread_has_space_to_itself(const struct process *process)
{
	for (const struct thread *thread = threads; thread; thread = thread->next) {
		if (thread->in_use && thread->process != process)
			return false;
	}
	return true;
}

void thread_forget_others(struct thread *survivor)
{
	for (struct thread *thread = threads; thread; thread = thread->next) {
		if (thread != survivor && thread->in_use)
			thread->in_use = thread->in_cache = 0;
	}
}

void runtime_fail(const char *what, const char *detail)
{
	const char *parts[] = {"backtrail: ", what, ": ", detail, "\n"};
	for (size_t i = 0; i < sizeof(parts) / sizeof(*parts); i++)
		SYS(write, 2, parts[i], strlen(parts[i]));
	SYS(exit_group, 125);
	__builtin_unreachable();
}
