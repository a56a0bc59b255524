/* For -M virt. RAM is mapped three times, and the same code runs at each address. */
#define UART_FLAGS 0x09000018
#define GIC 0x08000000
#define ALIAS 0x40000000
#ifndef PERIOD
#define PERIOD 3000
#endif

	.globl _start
#ifdef SHIFTED
	.space 68
#endif
_start:	ldr x0, =stack_top
	mov sp, x0
	ldr x0, =vectors
	msr vbar_el1, x0
	ldr x0, =page_table
	msr ttbr0_el1, x0
	mov x0, #0xff
	msr mair_el1, x0
	ldr x0, =0x800020
	msr tcr_el1, x0
	mrs x0, sctlr_el1
	orr x0, x0, #1
	msr sctlr_el1, x0
	isb

	ldr x0, =GIC
	mov w1, #1
	str w1, [x0]
	mov w2, #1 << 27
	str w2, [x0, #0x100]
	add x0, x0, #0x10000
	mov w2, #0xff
	str w2, [x0, #4]
	str w1, [x0]
	mov x2, #PERIOD
	msr cntv_tval_el0, x2
	msr cntv_ctl_el0, x1
	wfi
	msr daifclr, #2

	mov w0, #40
	bl work
#ifdef FOREVER
	/* It runs more blocks between two of these than a CPU's log holds. */
2:	ldr x1, =UART_FLAGS - 0x18
	mov w2, #'!'
	str w2, [x1]
	mov w19, #1000
1:	mov w0, #40
	bl work
	wfi
	subs w19, w19, #1
	b.ne 1b
	b 2b
#endif
	mov w0, #40
	ldr x1, =work + ALIAS
	blr x1

	/* QEMU leaves at the device, and goes on where the loop's branch also leads. */
	ldr x1, =UART_FLAGS
	mov w2, #3
	ldr w3, [x1]
1:	ldr w3, [x1]
	subs w2, w2, #1
	b.ne 1b

	ldr x1, =cell
	mov w2, #0x1234
logged_store:
	str w2, [x1]
	ldr w3, [x1]
	.rept 600
	nop
	.endr
	mov x9, #-8
faults_late:
	ldr x3, [x9]
	nop

	msr daifset, #2
	ldr x0, =user_start + 2 * ALIAS
	msr elr_el1, x0
	ldr x0, =user_stack_top + 2 * ALIAS
	msr sp_el0, x0
	msr spsr_el1, xzr
	eret

user_start:
	mov w0, #300
	bl work
	mov x9, #-8
	mov w2, #2
1:	nop
faults_in_loop:
	ldr x3, [x9]
	subs w2, w2, #1
	b.ne 1b
faults_undefined:
	udf #0
	mov x9, #-16
retried:
	ldr x3, [x9]
	mov x8, #0
	svc #0
	mov x8, #1
	svc #0

synchronous:
	mrs x10, esr_el1
	lsr x10, x10, #26
	cmp x10, #0x15
	b.eq call
	cmn x9, #16
	b.eq 1f
	mrs x10, elr_el1
	add x10, x10, #4
	msr elr_el1, x10
	eret
1:	mrs x9, sp_el0
	eret
call:	cbnz x8, done
	eret
done:	ldr x0, =0x84000008
	hvc #0

interrupt_start:
	stp x0, x1, [sp, #-16]!
	mov x0, #PERIOD
	msr cntv_tval_el0, x0
	ldr x0, =GIC + 0x10000
	ldr w1, [x0, #0xc]
	str w1, [x0, #0x10]
	ldp x0, x1, [sp], #16
	eret
interrupt_end:

	.balign 0x800
vectors:
	.org vectors + 0x200
	b synchronous
	.org vectors + 0x280
interrupt_vector:
	b interrupt_start
	.org vectors + 0x400
	b synchronous
	.org vectors + 0x480
interrupt_vector_from_user:
	b interrupt_start

	.data
	.balign 4096
page_table:
	.quad 0x00000405, 0x40000401, 0x40000401, 0x40000441
cell:	.quad 0
	.balign 4096
	.space 4096
stack_top:
	.space 4096
user_stack_top:
	.space 16
