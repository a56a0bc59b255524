/* For -M virt with no firmware. Machine mode takes the timer, and supervisor mode the rest. */
#define UART_STATUS 0x10000005
#define TIME 0x0200bff8
#define TIME_LIMIT 0x02004000
#define FINISHER 0x100000
#define NO_MEMORY 0x08000000
#define PERIOD 500

	.globl _start
_start:	la sp, stack_top
	li t0, -1
	csrw pmpaddr0, t0
	li t0, 0x1f
	csrw pmpcfg0, t0
	la t0, interrupt_start
	csrw mtvec, t0
	la t0, trap
	csrw stvec, t0
	li t0, 0x1ff
	csrw medeleg, t0
	li t0, TIME
	ld t0, (t0)
	addi t0, t0, PERIOD
	li t1, TIME_LIMIT
	sd t0, (t1)
	li t0, 0x80
	csrw mie, t0
	wfi
	li t0, 1 << 11
	csrw mstatus, t0
	la t0, supervisor
	csrw mepc, t0
	mret

supervisor:
	li a0, 80
	call work

	li t1, UART_STATUS
	li t2, 3
	lb t3, (t1)
1:	lb t3, (t1)
	addi t2, t2, -1
	bnez t2, 1b

	la t1, cell
	li t2, 0x1234
logged_store:
	sw t2, (t1)
	lw t3, (t1)
	la t0, user_start
	csrw sepc, t0
	sret

user_start:
	li a0, 300
	call work
	li t4, NO_MEMORY
	li t2, 200
1:	nop
faults_in_loop:
	ld t3, (t4)
after_fault:
	addi t2, t2, -1
	bnez t2, 1b
faults_undefined:
	csrr t3, mstatus
	addi t4, t4, 16
retried:
	ld t3, (t4)
	li t4, NO_MEMORY
	li a7, 0
	ecall
	li a7, 1
	ecall

	.balign 4
trap:	li t5, NO_MEMORY
	beq t4, t5, 1f
	la t4, cell
	sret
1:	csrr t5, sepc
	addi t5, t5, 4
	csrw sepc, t5
	csrr t5, scause
	addi t5, t5, -8
	bnez t5, 2f
	bnez a7, done
2:	sret
done:	j 1f
1:	li t0, FINISHER
	li t1, 0x5555
	sw t1, (t0)
1:	j 1b

	.balign 4
interrupt_start:
	csrw mscratch, t0
	li t0, TIME
	ld tp, (t0)
	addi tp, tp, PERIOD
	li t0, TIME_LIMIT
	sd tp, (t0)
	csrr t0, mscratch
	mret
interrupt_end:

	.data
	.balign 4096
cell:	.dword 0
	.balign 4096
stack_top:
