/* Faults in a load, an indirect call, a division and the middle of `rep movsb` show the program's
 * exact state, and it resumes from them. */
#include "check.h"

#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

enum {
	PAGE = 4096,
	COPIED = 200,
	COPY_START = PAGE - COPIED / 2,
	CARRY_FLAG = 1,
};

extern char at_load[], at_call[], at_divide[], at_copy[];
static char *pages;
static volatile bool load, call, divide, copy;

static void on_fault(int number, siginfo_t *info, void *context)
{
	greg_t *r = ((ucontext_t *)context)->uc_mcontext.gregs;
	char *pc = (char *)r[REG_RIP];
	bool registers = r[REG_RCX] == 7 && r[REG_R11] == 11 && r[REG_R15] == 15;

	if (pc == at_copy) {
		copy = r[REG_RCX] > 0 &&
		       r[REG_RCX] + r[REG_RDI] == (greg_t)pages + COPY_START + COPIED;
		mprotect(pages + PAGE, PAGE, PROT_READ | PROT_WRITE);
		return;
	}
	if (pc == at_load)
		load = registers && (r[REG_EFL] & CARRY_FLAG) && info->si_addr == (void *)8;
	else if (pc == at_call)
		call = registers && r[REG_RSP] == r[REG_RDX];
	else if (pc == at_divide)
		divide = registers && number == SIGFPE && info->si_addr == pc;
	else
		signal(number, SIG_DFL);
	r[REG_RIP] += 2; /* each of the three is two bytes long */
}

int main(void)
{
	struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO};
	sigaction(SIGSEGV, &action, NULL);
	sigaction(SIGFPE, &action, NULL);
	pages = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	require("mmap", pages != MAP_FAILED && !mprotect(pages + PAGE, PAGE, PROT_NONE));

	__asm__ volatile("mov $8,%%eax; mov $7,%%ecx; mov $11,%%r11d; mov $15,%%r15d; stc\n"
			 "at_load: mov (%%rax),%%esi; mov %%rsp,%%rdx\n"
			 "at_call: call *(%%rax); xor %%edx,%%edx; xor %%esi,%%esi\n"
			 "at_divide: div %%esi"
			 :
			 :
			 : "rax", "rcx", "rdx", "rsi", "r11", "r15", "memory");

	static char source[COPIED] = {[COPIED - 1] = 42};
	char *to = pages + COPY_START, *from = source;
	long left = COPIED;
	__asm__ volatile("at_copy: rep movsb" : "+D"(to), "+S"(from), "+c"(left) : : "memory");

	check("load", load);
	check("indirect call", call);
	check("division", divide);
	check("rep movsb", copy && pages[COPY_START + COPIED - 1] == 42);
	return check_status();
}
