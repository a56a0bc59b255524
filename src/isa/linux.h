/* Linux's names for system calls, errors and signals. Each gives NULL for an unknown number. */
#ifndef ISA_LINUX_H
#define ISA_LINUX_H

#include <backtrail/code.h>
#include <stdbool.h>

#include "isa/syscall_rule.h"

enum syscall_value {
	SYSCALL_INT = 'i',	 /* 32 bits, signed */
	SYSCALL_LONG = 'l',	 /* 64 bits, signed: sizes and offsets */
	SYSCALL_HEX = 'x',	 /* 32 bits of flags */
	SYSCALL_OCTAL = 'o',	 /* a file's mode */
	SYSCALL_POINTER = 'p',	 /* or any 64 bits best seen in hex */
	SYSCALL_PATH = 's',	 /* a pointer to a file's name */
	SYSCALL_DIRECTORY = 'd', /* a descriptor, or AT_FDCWD */
	SYSCALL_SIGNAL = 'g',
};

struct syscall_info {
	const char *name;
	const char *arguments; /* an enum syscall_value for each */
	bool returns_pointer;
	struct syscall_rule rule;
};

/* Only x86-64's calls have rules. */
const struct syscall_info *linux_syscall(enum trail_isa isa, uint32_t number);

/* For any ISA. Use only the name, the arguments and `returns_pointer`. */
const struct syscall_info *linux_syscall_to_print(enum trail_isa isa, uint32_t number);

bool linux_is_rt_sigprocmask(enum trail_isa isa, uint32_t number);

/* "ENOENT", and the kernel's own "ERESTARTSYS". */
const char *linux_error_name(int number);

/* The same for a system call's result; NULL if it succeeded. */
const char *linux_result_error(int64_t result);

/* "SIGSEGV" */
const char *linux_signal_name(int number);

/* What a signal's si_code says of its cause: "address not mapped". */
const char *linux_signal_cause(int number, int code);

/* Whether an instruction raised it, so that its address means something. */
bool linux_signal_is_fault(int number, int code);

#endif
