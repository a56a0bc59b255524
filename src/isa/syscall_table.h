/* Shorthand for the rows of syscalls.c and its sub-tables, and what their code shares. */
#ifndef ISA_SYSCALL_TABLE_H
#define ISA_SYSCALL_TABLE_H

#include "isa/syscall_rule.h"

#define BLOCKS .rule.may_block = true
#define UNKNOWABLE .rule.unknowable = true
#define WRITES(...) .rule.outputs = {__VA_ARGS__}
#ifdef __x86_64__
#define CODE(name) .rule.code = (&syscall_code_##name)
#define CHOOSE(name) .rule.choice = (&syscall_choice_##name)
#else
/* Only the native engine follows the rules, and theirs need x86-64's kernel headers. */
#define CODE(name) .rule.code = NULL
#define CHOOSE(name) .rule.choice = NULL
#endif

/* clang-format off */
#define FIELD(outcome, pointer, offset, size) {EXTENT_FIXED, outcome, pointer, 0, offset, size}
#define FIXED(pointer, size) FIELD(ON_SUCCESS, pointer, 0, size)
#define ALWAYS(pointer, size) FIELD(ON_ANY, pointer, 0, size)
#define ARRAY(pointer, count, size) {EXTENT_ARRAY, ON_SUCCESS, pointer, count, 0, size}
#define ITEMS(pointer, count, size) {EXTENT_RESULT, ON_SUCCESS, pointer, count, 0, size}
#define BYTES(pointer, count) ITEMS(pointer, count, 1)
#define STREAM(pointer, count) {EXTENT_STREAM, ON_SUCCESS, pointer, count, 0, 1}
#define VECTOR(pointer, count) {EXTENT_VECTOR, ON_SUCCESS, pointer, count, 0, 1}
#define SIZED(pointer, length) {EXTENT_SIZED, ON_SUCCESS, pointer, length, 0, 1}
#define ENCODED {EXTENT_ENCODED, ON_SUCCESS, 2, 1, 0, 1}

#define CASES(from, to, ...) {.first = (from), .last = (to), __VA_ARGS__}
#define CASE(value, ...) CASES(value, value, __VA_ARGS__)
#define OTHERWISE(...) CASES(0, UINT32_MAX, __VA_ARGS__)
#define CHOICE(name, argument, mask) \
	const struct syscall_choice syscall_choice_##name = { \
		argument, mask, name##_cases, sizeof(name##_cases) / sizeof(name##_cases[0])}
/* clang-format on */

/* The kernel's structures on x86-64. */
enum {
	SIZE_EPOLL_EVENT = 12,
	SIZE_FLOCK = 32,
	SIZE_IFREQ = 40,
	SIZE_ITIMER = 32, /* itimerval and itimerspec */
	SIZE_MQ_ATTR = 64,
	SIZE_RLIMIT = 16,
	SIZE_RUSAGE = 144,
	SIZE_SIGACTION = 32,
	SIZE_SIGINFO = 128,
	SIZE_STACK = 24,
	SIZE_STAT = 144,
	SIZE_STATFS = 120,
	SIZE_STATX = 256,
	SIZE_SYSINFO = 112,
	SIZE_TIME = 16, /* timeval and timespec */
	SIZE_TIMEX = 208,
	SIZE_TMS = 32,
	SIZE_USER_DESC = 16,
	SIZE_UTSNAME = 390,
};

extern const struct syscall_choice syscall_choice_arch_prctl, syscall_choice_bpf,
	syscall_choice_clock_nanosleep, syscall_choice_clone, syscall_choice_fcntl,
	syscall_choice_futex, syscall_choice_getsockopt, syscall_choice_ioctl,
	syscall_choice_keyctl, syscall_choice_modify_ldt, syscall_choice_msgctl,
	syscall_choice_prctl, syscall_choice_process_madvise, syscall_choice_ptrace,
	syscall_choice_quotactl, syscall_choice_quotactl_fd, syscall_choice_seccomp,
	syscall_choice_semctl, syscall_choice_setsockopt, syscall_choice_shmctl,
	syscall_choice_sysfs, syscall_choice_syslog;

extern const struct syscall_code syscall_code_bpf_load, syscall_code_capget,
	syscall_code_file_handle, syscall_code_futex2, syscall_code_futex_requeue,
	syscall_code_futex_waitv, syscall_code_get_mempolicy, syscall_code_getxattrat,
	syscall_code_lsm_attributes, syscall_code_mincore, syscall_code_option,
	syscall_code_option_filter, syscall_code_option_whole, syscall_code_peek_siginfo,
	syscall_code_poll, syscall_code_recvmmsg, syscall_code_recvmsg, syscall_code_regset,
	syscall_code_restart, syscall_code_vm_write, syscall_code_select, syscall_code_semaphores,
	syscall_code_sendmmsg, syscall_code_statmount, syscall_code_sysfs_name,
	syscall_code_vmsplice;

enum {
	SYSCALL_VECTOR_MAX = 1024, /* UIO_MAXIOV */
};

/* EINTR, or one of the kernel's own codes for a call that it may restart. */
bool syscall_was_interrupted(int64_t result);

/* Whether a call that writes when it succeeds may have written. */
bool syscall_got_to_write(int64_t result);

/* Zero if it can't be read. `size` is at most 8. */
uint64_t syscall_peek(const struct syscall_memory *memory, uint64_t address, size_t size);

/* Reports a range that the call may have written, as far as it is mapped. */
void syscall_wrote_mapped(const struct syscall_memory *memory, uint64_t address, uint64_t size);

/* Whether the iovecs, and `size` bytes at `header`, will still be there to read after the call. */
bool syscall_vector_survives(const struct syscall_memory *memory, uint64_t vector, uint64_t count,
			     uint64_t header, uint64_t size);

/* Reports the first `result` bytes of the iovecs, or all that is mapped after EFAULT. */
void syscall_wrote_vector(const struct syscall_memory *memory, uint64_t vector, uint64_t count,
			  int64_t result);

static inline uint64_t syscall_least(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

#endif
