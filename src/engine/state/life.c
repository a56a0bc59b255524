/* The state at the start of a program or a thread, and what the kernel does at a thread's end. */
#include <linux/futex.h>
#include <sys/prctl.h>

#include "engine/runtime/cache.h"
#include "engine/runtime/clock.h"
#include "engine/runtime/guest_memory.h"
#include "engine/runtime/settings.h"
#include "engine/runtime/signals.h"
#include "engine/state/inheriting_locks.h"
#include "engine/state/shared.h"
#include "engine/state/state.h"
#include "engine/state/turn.h"
#include "engine/sys.h"

#define EXIT_PATIENCE_NANOSECONDS 2000000000
#define STACK_BYTES_MAX ((uint64_t)1 << 32)

/* The words that the kernel changes for the thread that has just exited. The first comes last. */
static uint64_t departure_words[ROBUST_LIST_LIMIT + 2];
static size_t departure_count;
static uint32_t stand_in_tid;

void state_begin_image(struct thread *thread)
{
	state_is_on = settings.logs_state;
	state_log(thread, STATE_IMAGE, (const uint64_t[]){cache_start(), cache_size()}, 2,
		  settings.processor.features, sizeof(settings.processor.features));
	turn_take(thread);
}

void state_add_elf(struct thread *thread, int file, const struct elf_image *image)
{
	for (unsigned i = 0; state_is_on && i < image->headers.file.e_phnum; i++) {
		const Elf64_Phdr *segment = &image->headers.segments[i];
		uint64_t address = segment->p_vaddr + image->bias;
		uint64_t start = page_down(address);
		uint64_t file_end = address + segment->p_filesz;
		uint64_t end = page_up(address + segment->p_memsz);
		if (segment->p_type != PT_LOAD || !segment->p_memsz)
			continue;
		STATE_LOG(thread, STATE_MAP, start, end - start);
		if (segment->p_filesz)
			state_log_file(thread, start, page_up(file_end) - start, file,
				       page_down(segment->p_offset));
		if (segment->p_filesz && segment->p_memsz > segment->p_filesz)
			state_log_memory(thread, file_end, page_up(file_end) - file_end,
					 STATE_BY_LOADING);
		state_log_access(thread, start, end - start);
	}
}

/* Replay grows the stack as it is used. */
void state_finish_image(struct thread *thread)
{
	uint64_t start = page_down(thread->context.registers[RSP]) - PAGE_BYTES;
	uint64_t end = start + 2 * PAGE_BYTES;
	if (!state_is_on)
		return;
	for (char byte; end - start < STACK_BYTES_MAX && guest_read(&byte, end, 1);)
		end += PAGE_BYTES;
	STATE_LOG(thread, STATE_MAP, start, end - start);
	state_log_memory(thread, start, end - start, STATE_BY_LOADING);
	state_log_access(thread, 0, (uint64_t)1 << 47);
	state_log_everything(thread);
}

void state_begin_thread(struct thread *thread)
{
	turn_take(thread);
	state_log_everything(thread);
	shared_hide();
}

void state_begin_fork(struct thread *thread, uint64_t tid_address)
{
	state_log(thread, STATE_INHERIT, NULL, 0, NULL, 0);
	turn_start_over(thread);
	turn_take(thread);
	state_log_wiped(thread);
	if (tid_address)
		state_log_memory(thread, tid_address, sizeof(uint32_t), STATE_BY_KERNEL);
	state_begin_thread(thread);
}

/* Threads start and end with all signals blocked, and a blocked fault would kill the process.
 * Returns the mask to put back. */
static uint64_t allow_faults(void)
{
	uint64_t faults = SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS);
	uint64_t before = 0;
	SYS(rt_sigprocmask, SIG_UNBLOCK, &faults, &before, sizeof(faults));
	return before;
}

/* Only the faults are blocked again: a handler may have blocked others since. */
static void restore_faults(uint64_t before)
{
	before &= SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS);
	if (before)
		SYS(rt_sigprocmask, SIG_BLOCK, &before, NULL, sizeof(before));
}

struct robust_head {
	uint64_t next, futex_offset, pending;
};

/* Returns its address, or 0. */
static uint64_t read_robust_head(struct robust_head *out)
{
	uint64_t address = 0;
	size_t size = 0;
	SYS(get_robust_list, 0, &address, &size);
	return address && guest_read(out, address, sizeof(*out)) ? address : 0;
}

bool state_holds_robust_lock(void)
{
	struct robust_head head;
	uint64_t address = read_robust_head(&head);
	return address && (head.next != address || head.pending);
}

static void note_robust_futexes(void)
{
	struct robust_head head;
	uint64_t head_address = read_robust_head(&head);
	if (!head_address)
		return;
	if (head.pending)
		departure_words[departure_count++] =
			(head.pending & ~(uint64_t)1) + head.futex_offset;
	for (uint64_t at = head.next; at != head_address && departure_count <= ROBUST_LIST_LIMIT;) {
		at &= ~(uint64_t)1;
		departure_words[departure_count++] = at + head.futex_offset;
		if (!guest_read(&at, at, sizeof(at)))
			return;
	}
}

void state_leave(struct thread *thread, bool ends_process)
{
	if (!state_is_on)
		return;
	shared_expose_all();
	/* Its other threads wait for their turn until they are killed. */
	if (ends_process && thread_has_space_to_itself(thread->process))
		return;

	uint64_t mask = allow_faults();
	uint64_t address = thread->cleared_tid;
	uint32_t tid = 0;
	SYS(prctl, PR_GET_TID_ADDRESS, &address);
	if (!address || !guest_read(&tid, address, sizeof(tid)) ||
	    !guest_write(address, &tid, sizeof(tid))) {
		stand_in_tid = 1;
		address = (uint64_t)&stand_in_tid;
		SYS(set_tid_address, address);
	}
	departure_words[0] = address;
	departure_count = 1;
	note_robust_futexes();
	restore_faults(mask);
	turn_give_up(thread);
}

void state_log_departure(struct thread *thread)
{
	inheriting_lock_queue_waiter(thread);
	if (!departure_count)
		return;
	uint64_t mask = allow_faults();
	uint64_t deadline = clock_now() + EXIT_PATIENCE_NANOSECONDS;
	for (uint32_t tid;
	     guest_read(&tid, departure_words[0], sizeof(tid)) && tid && clock_now() < deadline;)
		SYS(sched_yield);
	while (departure_count) {
		uint64_t address = departure_words[--departure_count];
		if (address != (uint64_t)&stand_in_tid)
			state_log_memory(thread, address, sizeof(uint32_t), STATE_BY_KERNEL);
	}
	restore_faults(mask);
}
