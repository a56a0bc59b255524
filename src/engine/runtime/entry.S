/* Crossings between translated code, the runtime and the kernel. entry.h describes each. */
#include <asm/unistd.h>

#include "engine/context.h"

#define SLOT(number) %gs:CONTEXT_REGISTER(number)
#define ENTRY(name) .globl name; name:

/* The linker puts this section before all other code, so seccomp can tell the two by address. */
	.section .init, "ax"
ENTRY(gate_call)
	mov %rdi, %rax
	mov 40(%rsi), %r9
	mov 32(%rsi), %r8
	mov 24(%rsi), %r10
	mov 16(%rsi), %rdx
	mov (%rsi), %rdi
	mov 8(%rsi), %rsi
	xor %ecx, %ecx
ENTRY(gate_check)
	cmpl $0, %gs:CONTEXT_ATTENTION
	jne gate_not_started
	syscall
ENTRY(gate_returned)
	ret
gate_not_started:
	mov $-513, %rax
	ret

ENTRY(gate_call_32)
	push %rbx
	push %rbp
	mov %rdi, %rax
	mov (%rsi), %rbx
	mov 8(%rsi), %rcx
	mov 16(%rsi), %rdx
	mov 32(%rsi), %rdi
	mov 40(%rsi), %rbp
	mov 24(%rsi), %rsi
	int $0x80
	pop %rbp
	pop %rbx
	ret

ENTRY(gate_end)

	.text
/* The kernel clears rdi at exec. The recorder passes an attachment there. */
ENTRY(_start)
	test %rdi, %rdi
	jz 5f
	lea start_stack_top(%rip), %rsp
	call runtime_attach
5:	mov %rsp, %rdi
	lea start_stack_top(%rip), %rsp
	call runtime_start

ENTRY(exit_lookup_miss)
	mov %rax, %gs:CONTEXT_PC
	movl $EXIT_LOOKUP_MISS, %gs:CONTEXT_EXIT
	jmp exit_with_borrowed
ENTRY(exit_to_runtime)
	mov %rax, SLOT(0)
	mov %rcx, SLOT(1)
ENTRY(exit_with_borrowed)
	mov %rdx, SLOT(2)
	mov %rbx, SLOT(3)
	mov %rsp, SLOT(4)
	mov %rbp, SLOT(5)
	mov %rsi, SLOT(6)
	mov %rdi, SLOT(7)
	mov %r8, SLOT(8)
	mov %r9, SLOT(9)
	mov %r10, SLOT(10)
	mov %r11, %gs:CONTEXT_CURSOR
	mov %r12, SLOT(12)
	mov %r13, SLOT(13)
	mov %r14, SLOT(14)
	mov %r15, SLOT(15)
	mov %gs:CONTEXT_STACK, %rsp
	pushfq
	pop %rax
	mov %rax, %gs:CONTEXT_FLAGS
	test $(FLAG_DIRECTION | FLAG_ALIGNMENT), %eax
	jz 1f
	push $FLAGS_INITIAL
	popfq
	jmp 1f
ENTRY(enter_interrupted)
	movl $EXIT_INTERRUPTED, %gs:CONTEXT_EXIT
	mov %gs:CONTEXT_STACK, %rsp
1:	mov %gs:CONTEXT_SELF, %rdi
	call dispatch

.macro load_guest_registers
	mov SLOT(0), %rax
	mov SLOT(1), %rcx
	mov SLOT(2), %rdx
	mov SLOT(3), %rbx
	mov SLOT(5), %rbp
	mov SLOT(6), %rsi
	mov SLOT(7), %rdi
	mov SLOT(8), %r8
	mov SLOT(9), %r9
	mov SLOT(10), %r10
	mov %gs:CONTEXT_CURSOR, %r11
	mov SLOT(12), %r12
	mov SLOT(13), %r13
	mov SLOT(14), %r14
	mov SLOT(15), %r15
.endm

ENTRY(resume_guest)
	cmpl $0, %gs:CONTEXT_ATTENTION
	jne enter_interrupted
	testl $FLAG_TRAP, %gs:CONTEXT_FLAGS
	jnz 2f
	push %gs:CONTEXT_FLAGS
	popfq
	load_guest_registers
	mov SLOT(4), %rsp
	jmp *%gs:CONTEXT_HOST_PC
2:	/* Only iret sets the trap flag and jumps in one step. */
	mov %ss, %eax
	push %rax
	push SLOT(4)
	push %gs:CONTEXT_FLAGS
	mov %cs, %eax
	push %rax
	push %gs:CONTEXT_HOST_PC
	load_guest_registers
	iretq
ENTRY(resume_guest_end)

ENTRY(thread_entry)
	pop %rdi
	call thread_begin

ENTRY(exit_releasing_stack)
	movl $0, (%rdi)
	mov %rsi, %rax
	mov %rdx, %rdi
	syscall

ENTRY(return_to_registers)
	mov %rdi, %rsp
	lea 40(%rdi), %rbx /* its gregs */
	mov %ss, %eax
	push %rax
	push 120(%rbx)
	push 136(%rbx)
	mov %cs, %eax
	push %rax
	push 128(%rbx)
	mov $2, %edi /* SIG_SETMASK */
	xor %edx, %edx
	mov $8, %r10d
	mov $__NR_rt_sigprocmask, %eax
	syscall
ENTRY(return_unmasked)
	mov %rbx, %rdi
	.set place, 0
	.irp reg, r8, r9, r10, r11, r12, r13, r14, r15, rax, rsi, rbp, rbx, rdx, rax, rcx
	mov place(%rdi), %\reg
	.set place, place + 8
	.endr
	mov 64(%rdi), %rdi
	iretq
ENTRY(return_unmasked_end)

ENTRY(return_through_frame)
	mov %rdi, %rsp
ENTRY(signal_restorer)
	mov $__NR_rt_sigreturn, %eax
	syscall

/* The functions from here on keep nothing on the stack, so a fault can return from any of them. */
ENTRY(guarded_copy)
	mov %rdx, %rcx
	rep movsb
	xor %eax, %eax
	ret
ENTRY(guarded_save_vectors)
	mov %rsi, %rax
	mov %rsi, %rdx
	shr $32, %rdx
	test %rsi, %rsi
	jz 3f
	xsave64 (%rdi)
	xor %eax, %eax
	ret
3:	fxsave64 (%rdi)
	ret
ENTRY(guarded_load_vectors)
	mov %rsi, %rax
	mov %rsi, %rdx
	shr $32, %rdx
	test %rsi, %rsi
	jz 4f
	xrstor64 (%rdi)
	xor %eax, %eax
	ret
4:	fxrstor64 (%rdi)
	ret
ENTRY(guarded_failed)
	mov $-14, %rax /* EFAULT */
	ret

	.bss
	.balign 64
	.skip 65536
start_stack_top:

	.section .note.GNU-stack, "", @progbits
