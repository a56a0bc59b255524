#include "engine/runtime/syscalls.h"

#include <asm/prctl.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>

#include "engine/runtime/channel.h"
#include "engine/runtime/costs.h"
#include "engine/runtime/debug.h"
#include "engine/runtime/detach.h"
#include "engine/runtime/guest_memory.h"
#include "engine/runtime/identity.h"
#include "engine/runtime/memory_file_watch.h"
#include "engine/runtime/perf_map_watch.h"
#include "engine/runtime/signals.h"
#include "engine/state/state.h"
#include "engine/state/vdso.h"
#include "engine/sys.h"

#define ARCH_SHADOW_STACK_ENABLE 0x5001
#define RETRIES_MAX 100
#define EXIT_32 1
#define EXIT_GROUP_32 252

/* The kernel would abort a restartable sequence by its guest address, which never runs. */
static long call_rseq(struct thread *thread, uint64_t number, uint64_t *arguments)
{
	(void)thread;
	return settings.allows_rseq ? gate_call(number, arguments) : -ENOSYS;
}

static long call_exec_unkicked(struct thread *thread, uint64_t number, uint64_t *arguments)
{
	detach_allow_kicks(thread, false);
	long result = call_exec(thread, number, arguments);
	detach_allow_kicks(thread, true);
	return result;
}

static long call_arch_prctl(struct thread *thread, uint64_t number, uint64_t *arguments)
{
	uint64_t *base = &thread->context.gs_base;
	switch ((int)arguments[0]) {
	case ARCH_SET_GS:
		if (arguments[1] >= USER_ADDRESS_END)
			return -EPERM;
		*base = arguments[1];
		return 0;
	case ARCH_GET_GS:
		return guest_write(arguments[1], base, sizeof(*base)) ? 0 : -EFAULT;
	case ARCH_SHADOW_STACK_ENABLE:
		return -EOPNOTSUPP;
	default:
		return gate_call(number, arguments);
	}
}

static long call_prctl(struct thread *thread, uint64_t number, uint64_t *arguments)
{
	int option = (int)arguments[0];
	if (option == PR_SET_SECCOMP && arguments[1] == SECCOMP_MODE_STRICT)
		return seccomp_set_strict(thread);
	if (option == PR_SET_SECCOMP && arguments[1] == SECCOMP_MODE_FILTER)
		return call_with_filter(thread, number, arguments);
	if (option == PR_SET_SYSCALL_USER_DISPATCH)
		return -EINVAL;
	/* The vDSO's clock reads the cycle counter, which this may forbid. */
	if (option == PR_SET_TSC)
		clock_prepare(0);

	long result = gate_call(number, arguments);
	if (option == PR_SET_TSC && arguments[1] == PR_TSC_SIGSEGV && result == 0 &&
	    settings.logs_clocks) {
		thread->context.registers[RAX] = 0;
		settings.logs_clocks = false;
		detach_thread(thread, TRAIL_GAP_UNTRACED,
			      "the program turned off the cycle counter, which --timing needs");
	}
	if (option == PR_SET_NAME && result == 0)
		log_name_if_changed(thread);
	return result;
}

static long call_seccomp(struct thread *thread, uint64_t number, uint64_t *arguments)
{
	if (arguments[0] == SECCOMP_SET_MODE_STRICT && !arguments[1] && !arguments[2])
		return seccomp_set_strict(thread);
	if (arguments[0] == SECCOMP_SET_MODE_FILTER)
		return call_with_filter(thread, number, arguments);
	return gate_call(number, arguments);
}

/* A debugger would see the runtime, not the program that it asked for. */
static long call_ptrace(struct thread *thread, uint64_t number, uint64_t *arguments)
{
	if (arguments[0] != PTRACE_TRACEME)
		return gate_call(number, arguments);
	signal_frame_prepare();
	if (!signal_block_unless_caught())
		return CALL_NOT_STARTED;
	thread->context.registers[RAX] = (uint64_t)gate_call(number, arguments);
	detach_thread(thread, TRAIL_GAP_UNTRACED, "the program asked to be debugged");
}

enum link_use {
	LINK_KEPT,
	LINK_FOLLOWED,
	LINK_READ
};

struct call {
	call_handler *handler;
	uint8_t path;	/* the argument that is one, from 1 */
	uint8_t link;	/* an enum link_use, for that path */
	uint8_t flags;	/* the argument, from 1, that may say not to follow it */
	bool is_o_flag; /* by O_NOFOLLOW rather than AT_SYMLINK_NOFOLLOW */
};

static const struct call calls[] = {
	[SYS_mmap] = {call_mmap},
	[SYS_munmap] = {call_munmap},
	[SYS_mprotect] = {call_mprotect},
	[SYS_pkey_mprotect] = {call_mprotect},
	[SYS_mremap] = {call_mremap},
	[SYS_madvise] = {call_madvise},
	[SYS_shmat] = {call_shmat},
	[SYS_shmdt] = {call_shmdt},
	[SYS_brk] = {call_brk},
	[SYS_personality] = {call_personality},

	[SYS_rt_sigaction] = {call_sigaction},
	[SYS_rt_sigprocmask] = {call_sigprocmask},
	[SYS_rt_sigpending] = {call_sigpending},
	[SYS_rt_sigreturn] = {call_sigreturn},
	[SYS_sigaltstack] = {call_sigaltstack},
	[SYS_rt_sigsuspend] = {call_with_signal_set},
	[SYS_rt_sigtimedwait] = {call_with_signal_set},
	[SYS_signalfd] = {call_with_signal_set},
	[SYS_signalfd4] = {call_with_signal_set},
	[SYS_ppoll] = {call_with_signal_set},
	[SYS_pselect6] = {call_with_signal_set},
	[SYS_epoll_pwait] = {call_with_signal_set},
	[SYS_epoll_pwait2] = {call_with_signal_set},
	[SYS_io_pgetevents] = {call_with_signal_set},

	[SYS_fork] = {call_clone},
	[SYS_vfork] = {call_clone},
	[SYS_clone] = {call_clone},
	[SYS_clone3] = {call_clone},
	[SYS_exit] = {call_exit},
	[SYS_exit_group] = {call_exit},
	[SYS_execve] = {call_exec_unkicked, .path = 1},
	[SYS_execveat] = {call_exec_unkicked, .path = 2},

	[SYS_arch_prctl] = {call_arch_prctl},
	[SYS_prctl] = {call_prctl},
	[SYS_seccomp] = {call_seccomp},
	[SYS_ptrace] = {call_ptrace},
	[SYS_rseq] = {call_rseq},

	[SYS_readlink] = {NULL, 1, LINK_READ},
	[SYS_readlinkat] = {NULL, 2, LINK_READ},
	[SYS_open] = {NULL, 1, LINK_FOLLOWED, 2, true},
	[SYS_openat] = {NULL, 2, LINK_FOLLOWED, 3, true},
	[SYS_openat2] = {NULL, 2, LINK_FOLLOWED},
	[SYS_stat] = {NULL, 1, LINK_FOLLOWED},
	[SYS_newfstatat] = {NULL, 2, LINK_FOLLOWED, 4},
	[SYS_statx] = {NULL, 2, LINK_FOLLOWED, 3},
	[SYS_statfs] = {NULL, 1, LINK_FOLLOWED},
	[SYS_access] = {NULL, 1, LINK_FOLLOWED},
	[SYS_faccessat] = {NULL, 2, LINK_FOLLOWED},
	[SYS_faccessat2] = {NULL, 2, LINK_FOLLOWED, 4},
	[SYS_getxattr] = {NULL, 1, LINK_FOLLOWED},
	[SYS_chmod] = {NULL, 1, LINK_FOLLOWED},
	[SYS_fchmodat] = {NULL, 2, LINK_FOLLOWED},
	[SYS_chown] = {NULL, 1, LINK_FOLLOWED},
	[SYS_fchownat] = {NULL, 2, LINK_FOLLOWED, 5},
	[SYS_utimensat] = {NULL, 2, LINK_FOLLOWED, 4},
	[SYS_truncate] = {NULL, 1, LINK_FOLLOWED},
	[SYS_creat] = {NULL, 1, LINK_FOLLOWED},
	[SYS_lstat] = {.path = 1},
	[SYS_chdir] = {.path = 1},
	[SYS_chroot] = {.path = 1},
	[SYS_mkdir] = {.path = 1},
	[SYS_mkdirat] = {.path = 2},
	[SYS_rmdir] = {.path = 1},
	[SYS_unlink] = {.path = 1},
	[SYS_unlinkat] = {.path = 2},
	[SYS_rename] = {.path = 1},
	[SYS_renameat] = {.path = 2},
	[SYS_renameat2] = {.path = 2},
	[SYS_link] = {.path = 1},
	[SYS_linkat] = {.path = 2},
	[SYS_symlink] = {.path = 1},
	[SYS_symlinkat] = {.path = 1},
};

static long call_kernel(struct thread *thread, const struct call *call, uint64_t number,
			uint64_t *arguments, const char *path)
{
	if (call->handler)
		return call->handler(thread, number, arguments);
	if (call->link == LINK_KEPT || !identity_names_program(thread, path))
		return gate_call(number, arguments);
	if (call->link == LINK_READ)
		return identity_read_link(arguments[call->path], (int)arguments[call->path + 1]);

	uint64_t keep_link = call->is_o_flag ? O_NOFOLLOW : AT_SYMLINK_NOFOLLOW;
	if (!call->flags || !(arguments[call->flags - 1] & keep_link))
		arguments[call->path - 1] = (uint64_t)identity_program_path();
	return gate_call(number, arguments);
}

static long call_in_turn(struct thread *thread, const struct call *call,
			 const struct state_call *state, uint64_t number, const uint64_t *given,
			 const char *path)
{
	long result;
	if (!state_enter_call(thread, state, &result))
		return result;
	for (unsigned tries = 0;; tries++) {
		uint64_t arguments[6];
		memcpy(arguments, given, sizeof(arguments));
		result = call_kernel(thread, call, number, arguments, path);
		/* It is in the log for good by the second try. */
		if (tries && result == CALL_NOT_STARTED)
			return CALL_RESTARTED;
		if (tries == RETRIES_MAX || !state_should_retry(thread, state, result))
			return result;
	}
}

static void log_result(struct thread *thread, long result)
{
	struct record_result record = {result};
	log_record(thread, RECORD_RESULT, &record, sizeof(record), NULL);
	log_clocks(thread);
	if (settings.watches_names)
		log_name_if_changed(thread);
}

/* A call that only a kick interrupted starts again, and the guest never knows. */
static bool only_kicked(const struct thread *thread)
{
	for (unsigned slot = 0; slot <= FAULT_SIGNAL_COUNT; slot++) {
		if (thread->signals.caught[slot].si_signo)
			return false;
	}
	/* A kick to the process can wake one thread and be taken by another. */
	return thread->signals.kicked || thread->channel->leave;
}

void syscall_perform(struct thread *thread, uint32_t run, uint64_t next_pc)
{
	static const struct call plain;
	struct context *context = &thread->context;
	uint64_t *registers = context->registers;
	uint64_t number = (uint32_t)registers[RAX];
	const struct call *call = number < sizeof(calls) / sizeof(*calls) ? &calls[number] : &plain;
	struct record_syscall record = {
		.run = run,
		.isa = TRAIL_ISA_X86_64,
		.number = number,
		.arguments = {registers[RDI], registers[RSI], registers[RDX], registers[R10],
			      registers[R8], registers[R9]},
	};
	struct state_call state;
	uint64_t arguments[6];
	memcpy(arguments, record.arguments, sizeof(arguments));
	state_prepare_call(thread, &state, number, arguments);
	char path[PATH_BYTES];
	path[0] = '\0';
	if (call->path)
		guest_read_path(path, record.arguments[call->path - 1]);
	if (number == SYS_exit || number == SYS_exit_group)
		log_name_if_changed(thread);
	if (settings.logs_clocks)
		record.clocks = clock_read_all(thread->channel->costs.translating);
	log_record(thread, RECORD_SYSCALL, &record, sizeof(record), path);
	bool is_for_vdso = vdso_has_call_at(context->pc);
	if (thread->strict_seccomp && !is_for_vdso && !seccomp_strict_allows(number))
		SYS(kill, thread->pid, SIGKILL);

	uint64_t pc = context->pc;
	uint64_t rcx = registers[RCX];
	uint64_t r11 = registers[R11];
	context->pc = registers[RCX] = next_pc;
	registers[R11] = context->flags & ~(uint64_t)FLAG_RESUME;
	uint64_t start = costs_start();
	long result = is_for_vdso ? sys_call((long)number, (long)arguments[0], (long)arguments[1],
					     0, 0, 0, 0)
				  : call_in_turn(thread, call, &state, number, arguments, path);
	thread->channel->costs.calling += costs_since(start);
	thread->channel->costs.calls += result != CALL_NOT_STARTED;
	if (result == CALL_NOT_STARTED) {
		log_take_back_record(thread);
		context->pc = pc;
		registers[RCX] = rcx;
		registers[R11] = r11;
		state_abandon_call(thread);
		return;
	}
	if (number == SYS_rt_sigreturn) {
		state_finish_call(thread, &state, 0);
		return;
	}

	perf_map_watch_call(thread, number, record.arguments, path, result);
	if (only_kicked(thread))
		result = detach_restart_call(thread, number, record.arguments, result);
	log_result(thread, result);
	if (result == CALL_RESTARTED)
		context->pc = next_pc - SYSCALL_BYTES; /* as the kernel does */
	else
		registers[RAX] = (uint64_t)result;
	state_finish_call(thread, &state, result);
	memory_file_watch_call(number, record.arguments, path, result);
	detach_notice_recorder(thread);
	if (debug_area)
		debug_finish_call(thread, number, result);
}

/* Those of the 32-bit calls that change processes, signals, mappings or filters. */
static bool needs_handler_32(uint64_t number)
{
	static const uint16_t numbers[] = {2,	11,  26,  48,  67,  69,	 72,  90,  91,	117, 119,
					   120, 125, 126, 163, 172, 173, 174, 175, 179, 186, 190,
					   192, 354, 358, 380, 384, 386, 397, 398, 435};
	for (size_t i = 0; i < sizeof(numbers) / sizeof(*numbers); i++) {
		if (numbers[i] == number)
			return true;
	}
	return false;
}

void syscall_perform_32(struct thread *thread, uint32_t run, uint64_t next_pc)
{
	uint64_t *registers = thread->context.registers;
	struct record_syscall record = {
		.run = run,
		.isa = TRAIL_ISA_X86_32,
		.number = (uint32_t)registers[RAX],
		.arguments = {registers[RBX], registers[RCX], registers[RDX], registers[RSI],
			      registers[RDI], registers[RBP]},
	};
	if (needs_handler_32(record.number))
		detach_thread(thread, TRAIL_GAP_UNTRACED, "a 32-bit system call can't be followed");
	log_record(thread, RECORD_SYSCALL, &record, sizeof(record), NULL);

	long result;
	if (record.number == EXIT_32 || record.number == EXIT_GROUP_32)
		result = call_exit(thread, record.number == EXIT_32 ? SYS_exit : SYS_exit_group,
				   record.arguments);
	else
		result = gate_call_32(record.number, record.arguments);
	if (result == CALL_NOT_STARTED) {
		log_take_back_record(thread);
		return;
	}
	log_result(thread, result);
	registers[RAX] = (uint64_t)result;
	thread->context.pc = next_pc;
	state_finish_call_32(thread, record.number);
}
