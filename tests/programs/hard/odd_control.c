/* Rare control flow: the red zone across a jump, rcx after a system call, a jump into the middle
 * of an instruction, `ret imm`, `loop`, and the trap flag. */
#include "check.h"

#include <signal.h>

int red_zone(void), syscall_rcx(void), overlap(void), return_immediate(void), loops(void);
void step_five_times(void);

__asm__(".text\n"
	"red_zone: movq $5,-8(%rsp); movq $6,-128(%rsp); lea 1f(%rip),%rax; jmp *%rax\n"
	"1: mov -8(%rsp),%eax; add -128(%rsp),%eax; ret\n"
	"syscall_rcx: mov $39,%eax; syscall\n"
	"1: lea 1b(%rip),%rdx; xor %eax,%eax; cmp %rdx,%rcx; sete %al; ret\n"
	"overlap: xor %eax,%eax; jmp 1f+1\n"
	"1: .byte 0xb9, 0xff, 0xc0, 0xff, 0xc0; ret\n" /* mov $imm,%ecx hides two inc %eax */
	"return_immediate: push $7; push $8; call 1f; ret\n"
	"1: mov 16(%rsp),%eax; ret $16\n"
	"loops: xor %eax,%eax; mov $9,%ecx\n"
	"1: inc %eax; loop 1b; jrcxz 2f; ud2\n"
	"2: ret\n"
	"step_five_times: pushfq; orl $0x100,(%rsp); popfq; nop; jmp 1f\n"
	"1: pushfq; andl $~0x100,(%rsp); popfq; ret\n");

static volatile int steps;

static void on_step(int number)
{
	steps += number == SIGTRAP;
}

int main(void)
{
	check("red zone", red_zone() == 11);
	check("rcx after a system call", syscall_rcx() == 1);
	check("overlapping instructions", overlap() == 2);
	check("ret imm", return_immediate() == 7);
	check("loop and jrcxz", loops() == 9);
	signal(SIGTRAP, on_step);
	step_five_times();
	check("trap flag", steps == 5);
	return check_status();
}
