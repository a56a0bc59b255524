/* The guest's system calls, under `--state`. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "engine/runtime/guest_memory.h"
#include "engine/runtime/settings.h"
#include "engine/state/inheriting_locks.h"
#include "engine/state/shared.h"
#include "engine/state/state.h"
#include "engine/state/turn.h"
#include "engine/state/views.h"
#include "engine/sys.h"
#include "engine/text.h"
#include "trail/bytes.h"

#define ARCH_REQUEST_COMPONENT 0x1023

static bool read_guest(void *to, uint64_t from, size_t size)
{
	return guest_read(to, from, size);
}

static void note_written(void *thread, uint64_t address, uint64_t size)
{
	if (shared_ranges.count && ranges_find(&shared_ranges, address, address + size)) {
		shared_expose_all();
		views_follow_store(thread, address, size);
	}
	state_log_memory(thread, address, size, STATE_BY_KERNEL);
}

static int64_t query(uint64_t number, uint64_t a, uint64_t b, uint64_t c, uint64_t d)
{
	return sys_call((long)number, (long)a, (long)b, (long)c, (long)d, 0, 0);
}

#define GUEST_MEMORY(thread) \
	(&(struct syscall_memory){ \
		.read = read_guest, .wrote = note_written, .context = (thread), .query = query})

static bool may_need_shared(const struct thread *thread, uint64_t number, const uint64_t *arguments)
{
	switch (number) {
	case SYS_mmap:
	case SYS_munmap:
	case SYS_mremap:
	case SYS_mprotect:
	case SYS_pkey_mprotect:
		if (ranges_find(&shared_ranges, arguments[0], arguments[0] + arguments[1]))
			return true;
		break;
	/* These reach memory through pointers in memory, or can't just be tried again. */
	case SYS_readv:
	case SYS_writev:
	case SYS_preadv:
	case SYS_pwritev:
	case SYS_preadv2:
	case SYS_pwritev2:
	case SYS_recvmsg:
	case SYS_recvmmsg:
	case SYS_sendmsg:
	case SYS_sendmmsg:
	case SYS_execve:
	case SYS_execveat:
		return true;
	default:
		break;
	}
	for (unsigned i = 0; i < 6; i++) {
		if (ranges_find(&shared_ranges, arguments[i], arguments[i] + 1))
			return true;
	}
	uint64_t stack = thread->context.registers[RSP];
	return ranges_find(&shared_ranges, stack, stack + 1);
}

void state_prepare_call(struct thread *thread, struct state_call *call, uint64_t number,
			uint64_t *arguments)
{
	const struct context *context = &thread->context;
	if (!state_is_on)
		return;
	if (shared_ranges.count &&
	    (may_need_shared(thread, number, arguments) || state_holds_robust_lock()))
		shared_expose_all();
	/* When lazily freed pages go is up to the kernel. At once is one of its choices. It frees
	 * no file's pages, nor shared ones. */
	if (number == SYS_madvise && arguments[2] == MADV_FREE &&
	    !ranges_find(&view_ranges, arguments[0], arguments[0] + arguments[1]) &&
	    !ranges_find(&shared_ranges, arguments[0], arguments[0] + arguments[1]))
		arguments[2] = MADV_DONTNEED;
	if (number == SYS_brk)
		call->old_break = (uint64_t)SYS(brk, 0);

	call->hash = state_hash(context->registers, context->pc + SYSCALL_BYTES);
	call->note.number = number;
	memcpy(call->note.arguments, arguments, sizeof(call->note.arguments));
	call->is_known = syscall_outputs_prepare(&call->note, GUEST_MEMORY(thread));
}

/* The runtime has more to do for these, while it has the turn. */
static bool keeps_turn(uint64_t number)
{
	switch (number) {
	case SYS_mmap:
	case SYS_munmap:
	case SYS_mremap:
	case SYS_mprotect:
	case SYS_pkey_mprotect:
	case SYS_madvise:
	case SYS_brk:
	case SYS_shmat:
	case SYS_shmdt:
	case SYS_clone:
	case SYS_clone3:
	case SYS_fork:
	case SYS_vfork:
	case SYS_exit:
	case SYS_exit_group:
	case SYS_rt_sigreturn:
		return true;
	default:
		return false;
	}
}

/* The signal that a call sends to its own process, or 0. */
static uint32_t signal_to_self(const struct thread *thread, const struct syscall_note *note)
{
	uint32_t target = (uint32_t)note->arguments[0];
	if (note->number != SYS_kill && note->number != SYS_tkill && note->number != SYS_tgkill)
		return 0;
	return target == thread->pid || target == thread->tid
		       ? (uint32_t)note->arguments[note->number == SYS_tgkill ? 2 : 1]
		       : 0;
}

bool state_enter_call(struct thread *thread, const struct state_call *call, long *result)
{
	uint64_t number = call->note.number;
	if (!state_is_on)
		return true;
	/* The kernel would write at any time. A thread that the program gave rseq before an attach
	 * has lost it, and glibc dies if it is then refused for a new one. */
	if (number == SYS_io_uring_setup || (number == SYS_rseq && settings.allows_rseq)) {
		*result = number == SYS_rseq ? 0 : -ENOSYS;
		return false;
	}
	/* The log has no place for AMX's tiles. This is what a processor without them answers. */
	if (number == SYS_arch_prctl &&
	    (uint32_t)call->note.arguments[0] == ARCH_REQUEST_COMPONENT) {
		*result = -EOPNOTSUPP;
		return false;
	}
	if (inheriting_lock_is_call(number, call->note.arguments)) {
		*result = inheriting_lock_take(thread, call->note.arguments);
		return false;
	}
	/* Another process may share this memory, and must not wait for one that is dead or stopped.
	 */
	uint32_t signal = signal_to_self(thread, &call->note);
	if (signal == SIGKILL && thread->pid != 1)
		state_leave(thread, true);
	else if (signal == SIGSTOP)
		turn_give_up(thread);
	if (!keeps_turn(number) && (!call->is_known || call->note.may_block ||
				    number == SYS_execve || number == SYS_execveat))
		turn_give_up(thread);
	return true;
}

bool state_should_retry(struct thread *thread, const struct state_call *call, long result)
{
	if (result != -EFAULT || !state_is_on || !shared_ranges.count)
		return false;
	uint64_t turn_before = thread->turn_number;
	turn_take(thread);
	if (shared_is_exposed() && thread->turn_number == turn_before)
		return false;
	shared_expose_all();
	long unused;
	return state_enter_call(thread, call, &unused);
}

void state_abandon_call(struct thread *thread)
{
	state_log_interrupt(thread);
	turn_take(thread);
	shared_hide();
}

static void end_at_unknown(struct thread *thread, const struct syscall_note *note)
{
	char why[128];
	char *end = text_append_number(text_append(why, "what system call "), note->number);
	if (note->number == SYS_ioctl)
		end = text_append(text_append_number(text_append(end, " (ioctl "),
						     (uint32_t)note->arguments[1]),
				  ")");
	text_append(end, " does to memory is not known");
	state_end(thread, why);
}

void state_finish_call(struct thread *thread, const struct state_call *call, long result)
{
	const struct context *context = &thread->context;
	uint64_t number = call->note.number;
	turn_take(thread);
	if (!state_is_on)
		return;
	if (!call->is_known && result != -ENOSYS && result != -ENOTTY && result != -EBADF &&
	    result != -EPERM && result != -EINVAL && result != -EOPNOTSUPP) {
		end_at_unknown(thread, &call->note);
		return;
	}
	STATE_LOG(thread, STATE_RETURN, call->hash, zigzag(context->registers[RAX]),
		  context->registers[R11]);
	if (call->is_known)
		syscall_outputs_report(&call->note, result, GUEST_MEMORY(thread));
	state_log_mapping_call(thread, call, result);
	views_follow_call(thread, &call->note, result);

	if (number == SYS_rt_sigreturn || number == SYS_pkey_alloc)
		state_log_everything(thread);
	else if (result == CALL_RESTARTED || number == SYS_arch_prctl)
		state_log_registers(thread, STATE_REGISTERS,
				    1u << STATE_PC | 1u << STATE_FS_BASE | 1u << STATE_GS_BASE);
	if (number == SYS_set_tid_address)
		thread->cleared_tid = call->note.arguments[0];
	shared_hide();
}

void state_finish_call_32(struct thread *thread, uint64_t number)
{
	/* write, close, getpid, getuid, getgid, geteuid, getegid, getppid, gettid */
	static const uint16_t harmless[] = {4, 6, 20, 24, 47, 49, 50, 64, 224};
	bool is_known = thread->context.registers[RAX] == (uint64_t)-ENOSYS;
	for (size_t i = 0; i < sizeof(harmless) / sizeof(*harmless); i++)
		is_known |= number == harmless[i];
	if (is_known)
		state_log_registers(thread, STATE_OBSERVED, 1u << RAX);
	else
		state_end(thread, "what a 32-bit system call does to memory is not known");
}
