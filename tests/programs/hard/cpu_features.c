/* Prints what the processor offers, which must be the same when recorded. Then it checks that a
 * signal frame's xsave area has the size that it claims, and keeps the widest registers. */
#include <cpuid.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "check.h"

#define SOFTWARE_BYTES_AT 464

static volatile bool frame_is_whole;

static void print_features(void)
{
	unsigned a, b, c, d;
	__cpuid(1, a, b, c, d);
	printf("leaf 1: %x %x %x\n", a, c, d);
	__cpuid_count(7, 0, a, b, c, d);
	printf("leaf 7: %x %x %x\n", b, c, d);
	__cpuid_count(13, 0, a, b, c, d);
	printf("xsave: %x %u %u\n", a, b, c);
	__cpuid(0x80000001, a, b, c, d);
	printf("extended: %x %x\n", c, d);
	printf("auxv: %lx %lx\n", getauxval(AT_HWCAP2), getauxval(AT_MINSIGSTKSZ));
}

static void on_signal(int number, siginfo_t *info, void *context)
{
	(void)number;
	(void)info;
	const char *area = (const char *)((ucontext_t *)context)->uc_mcontext.fpregs;
	struct _fpx_sw_bytes claim;
	memcpy(&claim, area + SOFTWARE_BYTES_AT, sizeof(claim));
	uint32_t last = FP_XSTATE_MAGIC2;
	if (claim.magic1 == FP_XSTATE_MAGIC1)
		memcpy(&last, area + claim.xstate_size, sizeof(last));
	frame_is_whole = last == FP_XSTATE_MAGIC2;
	printf("frame: %u %lx\n", claim.xstate_size, claim.xstate_bv);
	if (__builtin_cpu_supports("avx512f"))
		__asm__ volatile("vpxord %zmm31, %zmm31, %zmm31; kxorw %k7, %k7, %k7");
}

static bool keeps_avx512_state(void)
{
	uint32_t lanes[16];
	uint32_t mask;
	long number = SYS_kill;
	__asm__ volatile("vpbroadcastd %%esi, %%zmm31; kmovw %%esi, %%k7; syscall;"
			 "vmovdqu32 %%zmm31, %0; kmovw %%k7, %1"
			 : "=m"(lanes), "=d"(mask), "+a"(number)
			 : "D"(getpid()), "S"(SIGUSR1)
			 : "rcx", "r11", "memory");
	return lanes[0] == SIGUSR1 && lanes[15] == SIGUSR1 && mask == SIGUSR1;
}

int main(void)
{
	print_features();
	sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO},
		  NULL);
	raise(SIGUSR1);
	check("the frame's xsave area", frame_is_whole);
	if (__builtin_cpu_supports("avx512f"))
		check("AVX-512 state outlives a handler", keeps_avx512_state());
	return check_status();
}
