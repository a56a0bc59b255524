/* For -M mps2-an385. The first system call makes PendSV pending, which follows by tail-chaining. */
#define SYSTEM_CONTROL 0xe000e000
#define UART_STATE 0x40004004
#define NO_MEMORY 0x60000000
#define PERIOD 2000

	.syntax unified
	.thumb
	.word stack_top, _start, 0, hard_fault, 0, fault, fault, 0, 0, 0, 0
	.word call, 0, pending_call, pending_call, interrupt_start

	.globl _start
	.thumb_func
_start:	ldr r0, =SYSTEM_CONTROL
	mov r1, #7 << 16
	str r1, [r0, #0xd24]
	mov r1, #0x80 << 24
	str r1, [r0, #0xd1c]
	mov r1, #0xc0 << 16
	str r1, [r0, #0xd20]
	movw r1, #PERIOD
	str r1, [r0, #0x14]
	cpsid i
	movs r1, #7
	str r1, [r0, #0x10]
	wfi
	cpsie i

	movs r0, #80
	bl work

	ldr r1, =UART_STATE
	movs r2, #3
	ldr r3, [r1]
1:	ldr r3, [r1]
	subs r2, #1
	bne 1b

	ldr r1, =cell
	movw r2, #0x1234
logged_store:
	str r2, [r1]
	ldr r3, [r1]
#ifdef CRASH
	cpsid i
	udf #1
#endif
	ldr r0, =user_stack_top
	msr psp, r0
	movs r0, #3
	msr control, r0

user_start:
	isb
	mov r0, #300
	bl work
	mov r9, #NO_MEMORY
	movs r2, #2
1:	nop
faults_in_loop:
	ldr.w r3, [r9]
	subs r2, #1
	bne 1b
faults_undefined:
	udf.w #0
	add r9, r9, #16
retried:
	ldr.w r3, [r9]
	movs r7, #0
	svc #0
	movs r7, #1
	svc #0

	.thumb_func
fault:	cmp r9, #NO_MEMORY
	itt ne
	ldrne r9, =cell
	bxne lr
	mrs r0, psp
	ldr r1, [r0, #24]
	adds r1, #4
	str r1, [r0, #24]
	bx lr

	.thumb_func
call:	ldr r0, =SYSTEM_CONTROL
	cbnz r7, done
	mov r1, #1 << 28
	str r1, [r0, #0xd04]
	bx lr
	.thumb_func
hard_fault:
	ldr r0, =SYSTEM_CONTROL
done:	b 1f
1:	ldr r1, =0x05fa0004
	str r1, [r0, #0xd0c]
1:	wfi
	b 1b

	.thumb_func
pending_call:
	push {r4, lr}
	movs r0, #100
	bl work
	pop {r4, pc}

	.thumb_func
interrupt_start:
	ldr r0, =SYSTEM_CONTROL
	ldr r1, [r0, #0x10]
	bx lr
interrupt_end:

	.data
	.balign 1024
cell:	.word 0
	.balign 1024
stack_top:
	.space 1024
user_stack_top:
