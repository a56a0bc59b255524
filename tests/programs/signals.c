/* Signals that arrive at the same instruction in every run, so that single-stepping can check
 * them: sent, nested, unblocked, ignored, a breakpoint, and faults that are mended or left. */
#include "check.h"

#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>

enum {
	PAGE = 4096
};

static volatile int handled;
static sigjmp_buf escape;
static _Alignas(PAGE) char pages[2 * PAGE];

static void count(int number)
{
	handled++;
	if (number == SIGUSR2)
		raise(SIGUSR1);
}

static void mend(int number)
{
	count(number);
	mprotect(pages + PAGE, PAGE, PROT_READ | PROT_WRITE);
}

static void leave(int number)
{
	siglongjmp(escape, number);
}

static void handle(int number, void (*handler)(int))
{
	struct sigaction action = {.sa_handler = handler, .sa_flags = SA_NODEFER | SA_ONSTACK};
	require("sigaction", !sigaction(number, &action, NULL));
	handled = 0;
}

static void send_signals(void)
{
	handle(SIGUSR1, count);
	handle(SIGUSR2, count);
	raise(SIGUSR2);
	check("nested", handled == 2);

	sigset_t both;
	sigemptyset(&both);
	sigaddset(&both, SIGUSR1);
	sigaddset(&both, SIGUSR2);
	sigprocmask(SIG_BLOCK, &both, NULL);
	raise(SIGUSR1);
	raise(SIGUSR2);
	check("blocked", handled == 2);
	sigprocmask(SIG_UNBLOCK, &both, NULL);
	check("two released at once", handled == 5);

	handle(SIGUSR1, SIG_IGN);
	raise(SIGUSR1);
	handle(SIGTRAP, count);
	__asm__ volatile("int3" : : : "memory");
	check("breakpoint", handled == 1);
}

static void take_faults(void)
{
	handle(SIGSEGV, mend);
	mprotect(pages + PAGE, PAGE, PROT_NONE);
	((volatile char *)pages)[PAGE] = 1;
	check("store retried", handled == 1);

	mprotect(pages + PAGE, PAGE, PROT_NONE);
	char *to = pages + PAGE - 8;
	long left = 16;
	__asm__ volatile("rep stosb" : "+D"(to), "+c"(left) : "a"(7) : "memory");
	check("rep resumed", handled == 2 && pages[PAGE + 7] == 7);

	handle(SIGSEGV, leave);
	if (!sigsetjmp(escape, 1))
		((void (*)(void))pages)();
	handle(SIGILL, leave);
	if (!sigsetjmp(escape, 1))
		__builtin_trap();
}

int main(void)
{
	static char alternate[1 << 16];
	send_signals();
	take_faults();
	sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, NULL);
	send_signals();
	take_faults();
	return check_status();
}
