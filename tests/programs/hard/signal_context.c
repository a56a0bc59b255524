/* A timer interrupts a loop. The handler finds the program at one of the loop's instructions, with
 * its red zone intact, and its edits to general and vector registers, flags and pc take effect. */
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/time.h>
#include <ucontext.h>

#include "check.h"

#define ROUNDS 200
#define FLAG_CARRY 1
#define XSAVE_FEATURES_AT 512
#define XSAVE_UPPER_HALVES_AT 576
#define FEATURES_SSE_AVX 6

struct result {
	uint64_t r11;
	uint64_t carry;
	uint64_t red_zone;
	uint64_t xmm5;
	uint64_t ymm5_upper;
};

void spin(struct result *result, bool has_avx);
extern const char spin_0[], spin_1[], spin_2[], spin_3[], spin_done[];

__asm__(".text\n"
	"spin:	movq $0x5a5a, -128(%rsp)\n"
	"	mov $1, %r11d\n"
	"	movq %r11, %xmm5\n"
	"	lea spin_0(%rip), %rax\n"
	"spin_0: clc\n"
	"spin_1: lea (%r11), %rcx\n"
	"spin_2: jc spin_0\n"
	"spin_3: jmp *%rax\n"
	"spin_done:\n"
	"	mov %r11, (%rdi)\n"
	"	setc 8(%rdi)\n"
	"	mov -128(%rsp), %rax\n"
	"	mov %rax, 16(%rdi)\n"
	"	movq %xmm5, 24(%rdi)\n"
	"	test %sil, %sil\n"
	"	jz 1f\n"
	"	vextractf128 $1, %ymm5, %xmm0\n"
	"	movq %xmm0, 32(%rdi)\n"
	"	vzeroupper\n"
	"1:	ret\n");

static bool has_avx;
static volatile bool saw_wrong_state;
static volatile uint64_t secret;

static void edit_vectors(fpregset_t state, uint64_t value)
{
	memcpy(&state->_xmm[5], &value, sizeof(value));
	if (!has_avx)
		return;
	((uint8_t *)state)[XSAVE_FEATURES_AT] |= FEATURES_SSE_AVX;
	memcpy((uint8_t *)state + XSAVE_UPPER_HALVES_AT + 5 * 16, &value, sizeof(value));
}

static void on_timer(int number, siginfo_t *info, void *argument)
{
	(void)number;
	(void)info;
	mcontext_t *context = &((ucontext_t *)argument)->uc_mcontext;
	const char *pc = (const char *)context->gregs[REG_RIP];
	if (pc < spin_0 || pc >= spin_done)
		return;
	saw_wrong_state |= (pc != spin_0 && pc != spin_1 && pc != spin_2 && pc != spin_3) ||
			   context->gregs[REG_R11] != 1 ||
			   context->gregs[REG_RAX] != (greg_t)spin_0 ||
			   context->fpregs->_xmm[5].element[0] != 1;
	context->gregs[REG_RIP] = (greg_t)spin_done;
	context->gregs[REG_R11] = (greg_t)secret;
	context->gregs[REG_EFL] |= FLAG_CARRY;
	edit_vectors(context->fpregs, ~secret);
}

int main(void)
{
	has_avx = __builtin_cpu_supports("avx");
	sigaction(
		SIGALRM,
		&(struct sigaction){.sa_sigaction = on_timer, .sa_flags = SA_SIGINFO | SA_RESTART},
		NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);

	bool general = true, vector = true, red_zone = true;
	for (uint64_t round = 1; round <= ROUNDS; round++) {
		struct result result = {0};
		secret = round * 0x0123456789abcdef;
		spin(&result, has_avx);
		general &= result.r11 == secret && result.carry;
		vector &= result.xmm5 == ~secret && (!has_avx || result.ymm5_upper == ~secret);
		red_zone &= result.red_zone == 0x5a5a;
	}
	check("the handler sees the program's state", !saw_wrong_state);
	check("edits to registers and flags", general);
	check("edits to vector registers", vector);
	check("the red zone", red_zone);
	return check_status();
}
