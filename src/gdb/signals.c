#include "gdb/signals.h"

#include <signal.h>
#include <stdint.h>

#define GDB_UNKNOWN_SIGNAL 143
#define GDB_SIGNAL_33 45
#define LAST_SIGNAL 64

int signal_to_gdb(int number)
{
	static const uint8_t numbers[LAST_SIGNAL + 1] = {
		[SIGHUP] = 1,	[SIGINT] = 2,	 [SIGQUIT] = 3,	 [SIGILL] = 4,	 [SIGTRAP] = 5,
		[SIGABRT] = 6,	[SIGFPE] = 8,	 [SIGKILL] = 9,	 [SIGBUS] = 10,	 [SIGSEGV] = 11,
		[SIGSYS] = 12,	[SIGPIPE] = 13,	 [SIGALRM] = 14, [SIGTERM] = 15, [SIGURG] = 16,
		[SIGSTOP] = 17, [SIGTSTP] = 18,	 [SIGCONT] = 19, [SIGCHLD] = 20, [SIGTTIN] = 21,
		[SIGTTOU] = 22, [SIGIO] = 23,	 [SIGXCPU] = 24, [SIGXFSZ] = 25, [SIGVTALRM] = 26,
		[SIGPROF] = 27, [SIGWINCH] = 28, [SIGUSR1] = 30, [SIGUSR2] = 31, [SIGPWR] = 32,
		[32] = 77,	[64] = 78,
	};
	if (number >= 33 && number < LAST_SIGNAL)
		return number - 33 + GDB_SIGNAL_33;
	if (number > 0 && number <= LAST_SIGNAL && numbers[number])
		return numbers[number];
	return number ? GDB_UNKNOWN_SIGNAL : 0;
}

int signal_from_gdb(int number)
{
	for (int own = 1; own <= LAST_SIGNAL; own++)
		if (signal_to_gdb(own) == number)
			return own;
	return 0;
}
