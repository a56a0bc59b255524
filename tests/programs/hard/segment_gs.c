/* The program owns %gs: arch_prctl, a load and a call through it, and wrgsbase where the kernel
 * allows that. */
#include "check.h"

#include <asm/hwcap2.h>
#include <asm/prctl.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

long call_through_gs(void);
__asm__(".text\ncall_through_gs: push %rax; call *%gs:8; pop %rcx; ret");

static long answer(void)
{
	return 42;
}

static long load_through_gs(void)
{
	long value;
	__asm__ volatile("mov %%gs:0,%0" : "=r"(value) : : "memory");
	return value;
}

int main(void)
{
	static long first[2] = {111, (long)answer}, second[2] = {222};
	long base = -1;

	syscall(SYS_arch_prctl, ARCH_GET_GS, &base);
	check("starts at zero", base == 0);
	syscall(SYS_arch_prctl, ARCH_SET_GS, first);
	check("load", load_through_gs() == 111);
	check("call", call_through_gs() == 42);
	if (getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE) {
		__asm__ volatile("wrgsbase %1; rdgsbase %0" : "=r"(base) : "r"(second) : "memory");
		check("wrgsbase", base == (long)second && load_through_gs() == 222);
	}
	return check_status();
}
