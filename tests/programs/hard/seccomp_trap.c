/* The program's own seccomp filter: SIGSYS carries the program's pc, and code that has not run
 * before still runs once mmap and mprotect are denied. */
#include "check.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <ucontext.h>

#define RULE(number, action) \
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1), BPF_STMT(BPF_RET | BPF_K, action)

enum {
	EMULATED_RESULT = 4242
};

extern char after_syscall[];
static volatile bool pc_is_right;

static void on_trap(int number, siginfo_t *info, void *context)
{
	greg_t *r = ((ucontext_t *)context)->uc_mcontext.gregs;
	pc_is_right = number == SIGSYS && info->si_call_addr == after_syscall &&
		      r[REG_RIP] == (greg_t)after_syscall;
	r[REG_RAX] = EMULATED_RESULT;
}

static bool install_filter(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		RULE(SYS_getppid, SECCOMP_RET_TRAP),
		RULE(SYS_mmap, SECCOMP_RET_ERRNO | EPERM),
		RULE(SYS_mprotect, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
	return !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
	       !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
}

int main(void)
{
	static char output_buffer[256];
	setvbuf(stdout, output_buffer, _IOFBF, sizeof output_buffer);
	struct sigaction action = {.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO};
	sigaction(SIGSYS, &action, NULL);
	check("filter installed", install_filter());

	long result = SYS_getppid;
	__asm__ volatile("syscall\nafter_syscall:" : "+a"(result) : : "rcx", "r11", "memory");
	check("call emulated", result == EMULATED_RESULT);
	check("pc", pc_is_right);

	char text[16];
	volatile double pi = 355.0 / 113;
	snprintf(text, sizeof text, "%.3f", pi);
	check("new code", strcmp(text, "3.142") == 0);
	return check_status();
}
