#include "isa/linux.h"

#include <signal.h>
#include <string.h>

#include "base/array.h"

enum {
	KERNEL_ERRORS_START = 512,
	ERROR_MAX = 4095,
	ANY_SIGNAL = 0
};

bool linux_is_rt_sigprocmask(enum trail_isa isa, uint32_t number)
{
	static const uint8_t numbers[] = {
		[TRAIL_ISA_X86_64] = 14, [TRAIL_ISA_X86_32] = 175,  [TRAIL_ISA_ARM] = 175,
		[TRAIL_ISA_THUMB] = 175, [TRAIL_ISA_AARCH64] = 135, [TRAIL_ISA_RISCV64] = 135,
		[TRAIL_ISA_PPC64] = 174, [TRAIL_ISA_PPC64LE] = 174, [TRAIL_ISA_S390X] = 175,
	};
	return number && (size_t)isa < ARRAY_LENGTH(numbers) && numbers[isa] == number;
}

const char *linux_error_name(int number)
{
	static const char *const kernel_errors[] = {
		"ERESTARTSYS", "ERESTARTNOINTR",	"ERESTARTNOHAND",
		"ENOIOCTLCMD", "ERESTART_RESTARTBLOCK",
	};
	size_t index = (size_t)number - KERNEL_ERRORS_START;
	if (index < ARRAY_LENGTH(kernel_errors))
		return kernel_errors[index];
	return number > 0 ? strerrorname_np(number) : NULL;
}

const char *linux_result_error(int64_t result)
{
	return result < 0 && result >= -ERROR_MAX ? linux_error_name((int)-result) : NULL;
}

const char *linux_signal_name(int number)
{
	/* Real-time signals are numbered as GDB does, since C libraries differ on SIGRTMIN. */
	static const char *const names[] = {
		NULL,	    "SIGHUP",  "SIGINT",    "SIGQUIT", "SIGILL",  "SIGTRAP",   "SIGABRT",
		"SIGBUS",   "SIGFPE",  "SIGKILL",   "SIGUSR1", "SIGSEGV", "SIGUSR2",   "SIGPIPE",
		"SIGALRM",  "SIGTERM", "SIGSTKFLT", "SIGCHLD", "SIGCONT", "SIGSTOP",   "SIGTSTP",
		"SIGTTIN",  "SIGTTOU", "SIGURG",    "SIGXCPU", "SIGXFSZ", "SIGVTALRM", "SIGPROF",
		"SIGWINCH", "SIGIO",   "SIGPWR",    "SIGSYS",  "SIG32",	  "SIG33",     "SIG34",
		"SIG35",    "SIG36",   "SIG37",	    "SIG38",   "SIG39",	  "SIG40",     "SIG41",
		"SIG42",    "SIG43",   "SIG44",	    "SIG45",   "SIG46",	  "SIG47",     "SIG48",
		"SIG49",    "SIG50",   "SIG51",	    "SIG52",   "SIG53",	  "SIG54",     "SIG55",
		"SIG56",    "SIG57",   "SIG58",	    "SIG59",   "SIG60",	  "SIG61",     "SIG62",
		"SIG63",    "SIG64",
	};
	return (size_t)number < ARRAY_LENGTH(names) ? names[number] : NULL;
}

bool linux_signal_is_fault(int number, int code)
{
	bool synchronous =
		number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE;
	return synchronous && code > 0 && code != SI_KERNEL;
}

const char *linux_signal_cause(int number, int code)
{
	static const struct {
		int number;
		int code;
		const char *text;
	} causes[] = {
		{SIGSEGV, SEGV_MAPERR, "address not mapped"},
		{SIGSEGV, SEGV_ACCERR, "access not permitted"},
		{SIGSEGV, SEGV_PKUERR, "denied by a protection key"},
		{SIGSEGV, SI_KERNEL, "general protection fault"},
		{SIGBUS, BUS_ADRALN, "misaligned address"},
		{SIGBUS, BUS_ADRERR, "nothing backs the address"},
		{SIGBUS, SI_KERNEL, "invalid stack address"},
		{SIGILL, ILL_ILLOPC, "illegal instruction"},
		{SIGILL, ILL_ILLOPN, "illegal instruction"},
		{SIGFPE, FPE_INTDIV, "integer division by zero, or overflow"},
		{SIGFPE, FPE_FLTDIV, "floating-point division by zero"},
		{SIGFPE, FPE_FLTOVF, "floating-point overflow"},
		{SIGFPE, FPE_FLTUND, "floating-point underflow"},
		{SIGFPE, FPE_FLTRES, "inexact floating-point result"},
		{SIGFPE, FPE_FLTINV, "invalid floating-point operation"},
		{SIGTRAP, SI_KERNEL, "breakpoint"},
		{ANY_SIGNAL, SI_USER, "sent by kill"},
		{ANY_SIGNAL, SI_TKILL, "sent by raise or tgkill"},
		{ANY_SIGNAL, SI_QUEUE, "sent by sigqueue"},
		{ANY_SIGNAL, SI_TIMER, "a timer expired"},
		{ANY_SIGNAL, SI_KERNEL, "sent by the kernel"},
	};
	/* The kernel marks its own SIGPIPE and SIGXFSZ as if they came from kill. */
	if (code == SI_USER && (number == SIGPIPE || number == SIGXFSZ))
		return NULL;
	for (size_t i = 0; i < ARRAY_LENGTH(causes); i++) {
		if (causes[i].code == code &&
		    (causes[i].number == number || causes[i].number == ANY_SIGNAL))
			return causes[i].text;
	}
	return NULL;
}
