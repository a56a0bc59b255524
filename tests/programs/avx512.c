/* The upper vector registers and the masks survive a system call, a signal handler that uses them,
 * and code that runs for the first time. */
#include "check.h"

#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static void spoil_vectors(int number)
{
	__asm__ volatile("vpbroadcastd %0,%%zmm1; vpbroadcastd %0,%%zmm31; kmovw %0,%%k3"
			 :
			 : "r"(number)
			 : "xmm1", "xmm31", "k3");
}

int main(void)
{
	int in[16], out[16], expected[16];
	for (int i = 0; i < 16; i++) {
		in[i] = i + 1;
		expected[i] = i % 2 ? in[i] : 2 * in[i];
	}
	signal(SIGUSR1, spoil_vectors);

	long call = SYS_kill;
	__asm__ volatile("vmovdqu32 %[in],%%zmm1; vmovdqu32 %[in],%%zmm31; kmovw %[mask],%%k3\n"
			 "syscall\n"
			 "lea 1f(%%rip),%%rcx; jmp *%%rcx\n"
			 "1: vpaddd %%zmm1,%%zmm31,%%zmm31%{%%k3%}; vmovdqu32 %%zmm31,%[out]"
			 : [out] "=m"(out), "+a"(call)
			 : [in] "m"(in), [mask] "r"(0x5555), "D"(getpid()), "S"(SIGUSR1)
			 : "rcx", "r11", "xmm1", "xmm31", "k3", "memory");
	check("AVX-512 state", memcmp(out, expected, sizeof out) == 0);
	return check_status();
}
