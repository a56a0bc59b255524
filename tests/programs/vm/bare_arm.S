/* For -M virt with a Cortex-A15. This is A32, and the work is Thumb. */
#define UART_FLAGS 0x09000018
#define GIC 0x08000000
#define NO_MEMORY 0xf0000000
#define PERIOD 3000

	.syntax unified
	.arch_extension virt
	.arm
	.globl _start
_start:	ldr sp, =stack_top
	cps #0x12
	ldr sp, =interrupt_stack_top
	cps #0x1f
	ldr sp, =user_stack_top
	cps #0x13
	ldr r0, =vectors
	mcr p15, 0, r0, c12, c0, 0

	ldr r0, =GIC
	mov r1, #1
	str r1, [r0]
	mov r2, #1 << 27
	str r2, [r0, #0x100]
	add r0, r0, #0x10000
	mov r2, #0xff
	str r2, [r0, #4]
	str r1, [r0]
	movw r2, #PERIOD
	mcr p15, 0, r2, c14, c3, 0
	mcr p15, 0, r1, c14, c3, 1
	wfi
	cpsie i

	mov r0, #80
	blx work

	ldr r1, =UART_FLAGS
	mov r2, #3
	ldr r3, [r1]
1:	ldr r3, [r1]
	subs r2, r2, #1
	bne 1b

	ldr r1, =cell
	movw r2, #0x1234
logged_store:
	str r2, [r1]
	ldr r3, [r1]
	cpsid i
	ldr lr, =user_start
	msr spsr_cxsf, #0x10
	movs pc, lr

user_start:
	mov r0, #300
	blx work
	mov r0, #0
	bl return_if_zero
	mov r0, #1
	bl return_if_zero
	blx thumb_faults
	mov r9, #NO_MEMORY
faults_return:
	ldm r9, {r0, pc}
faults_undefined:
	udf #0
	add r9, r9, #16
retried:
	ldr r3, [r9]
	movs r7, #0
	svcne #0
	svceq #0
	mov r7, #1
	svc #0

	.type return_if_zero, %function
return_if_zero:
	cmp r0, #0
	bxeq lr
	push {lr}
	cmp r0, #1
	blne return_if_zero
	popeq {pc}
	.ltorg

	.thumb
	.thumb_func
thumb_faults:
	mov r9, #NO_MEMORY
	movs r2, #2
1:	cmp r2, #0
	it eq
	bxeq lr
faults_in_loop:
	ldr.w r3, [r9]
	subs r2, #1
	b 1b

	.arm
	.balign 4
abort:	cmp r9, #NO_MEMORY
	subseq pc, lr, #4
	ldr r9, =cell
	subs pc, lr, #8
call:	cmp r7, #0
	movseq pc, lr
done:	ldr r0, =0x84000008
	hvc #0

interrupt_start:
	push {r0, r1}
	movw r0, #PERIOD
	mcr p15, 0, r0, c14, c3, 0
	ldr r0, =GIC + 0x10000
	ldr r1, [r0, #0xc]
	str r1, [r0, #0x10]
	pop {r0, r1}
	subs pc, lr, #4
interrupt_end:

	.balign 32
vectors:
	b .
	movs pc, lr
	b call
	b .
	b abort
	b .
interrupt_vector:
	b interrupt_start
	b .

	.data
	.balign 4096
cell:	.word 0
	.balign 4096
stack_top:
	.space 4096
interrupt_stack_top:
	.space 4096
user_stack_top:
