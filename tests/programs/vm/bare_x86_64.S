/* For -M pc, which starts it by the PVH protocol. The first gigabyte is mapped three times. */
#define APIC 0xfee00000
#define ALIAS 0x40000000
#define NO_MEMORY 0x8000000000
#define PERIOD 50000

	.section .note.start, "a", @note
	.balign 4
	.long 4, 8, 18
	.asciz "Xen"
	.quad _start

	.text
	.code32
	.globl _start
_start:	lgdt gdt_pointer
	mov $0x20, %eax
	mov %eax, %cr4
	mov $top_table, %eax
	mov %eax, %cr3
	mov $0xc0000080, %ecx
	mov $0x101, %eax
	xor %edx, %edx
	wrmsr
	mov $0x80000001, %eax
	mov %eax, %cr0
	ljmp $8, $compared_from

	.macro gate number, handler
	mov $\handler, %eax
	mov %ax, idt + 16 * \number
	movl $0x8e000008, idt + 16 * \number + 2
	shr $16, %eax
	mov %ax, idt + 16 * \number + 6
	.endm

	.code64
compared_from:
	mov $stack_top, %esp
	gate 6, undefined
	gate 14, page_fault
	gate 32, interrupt_start
	lidt idt_pointer
	mov $task_state, %eax
	mov %ax, gdt + 0x2a
	shr $16, %eax
	mov %al, gdt + 0x2c
	mov $0x28, %eax
	ltr %ax
	mov $0xc0000081, %ecx
	xor %eax, %eax
	mov $0x00100008, %edx
	wrmsr
	inc %ecx
	mov $call, %eax
	xor %edx, %edx
	wrmsr
	add $2, %ecx
	mov $0x200, %eax
	wrmsr
	mov $0xff, %al
	out %al, $0x21

	mov $APIC, %ebx
	movl $0x1ff, 0xf0(%rbx)
	movl $0x10000, 0x350(%rbx)
	movl $0xb, 0x3e0(%rbx)
	movl $32, 0x320(%rbx)
	movl $PERIOD, 0x380(%rbx)
	mov $40, %edi
	sti
	call work
	mov $40, %edi
	mov $work + ALIAS, %eax
	call *%rax

	mov $3, %ecx
	mov 0x30(%rbx), %eax
1:	mov 0x30(%rbx), %eax
	dec %ecx
	jnz 1b

logged_store:
	movl $0x1234, cell
	mov cell, %eax
	mov $idt + 1024, %edi
	mov $100, %ecx
repeats:
	rep stosb

	cli
	mov $user_start + 2 * ALIAS, %ecx
	mov $0x202, %r11d
	mov $user_stack_top, %esp
	sysretq

user_start:
	mov $300, %edi
	call work
	mov $NO_MEMORY, %r9
	mov $2, %ecx
1:	nop
faults_in_loop:
	mov (%r9), %eax
	dec %ecx
	jnz 1b
faults_call:
	call *(%r9)
faults_undefined:
	ud2
	add $16, %r9
retried:
	mov (%r9), %eax
	xor %eax, %eax
	syscall
	inc %eax
	syscall

undefined:
	addq $2, (%rsp)
	iretq
page_fault:
	add $8, %rsp
	test $16, %r9b
	jnz 1f
	addq $3, (%rsp)
	iretq
1:	mov $cell, %r9d
	iretq
call:	test %eax, %eax
	jnz done
	sysretq
done:	mov $0x604, %edx
	mov $0x2000, %eax
	out %ax, %dx
	hlt

interrupt_start:
	push %rax
	mov $APIC, %eax
	movl $PERIOD, 0x380(%rax)
	movl $0, 0xb0(%rax)
	pop %rax
	iretq
interrupt_end:

	.data
	.balign 4096
top_table:
	.quad middle_table + 7
	.balign 4096
middle_table:
	.quad ram_table + 7, ram_table + 7, ram_table + 7, device_table + 7
	.balign 4096
ram_table:
	.quad 0x87, 0x200087
	.balign 4096
device_table:
	.org device_table + 8 * (APIC >> 21 & 511)
	.quad APIC + 0x9b
	.balign 4096
idt:	.space 2048
gdt:	.quad 0, 0x00209b0000000000, 0x00cf93000000ffff, 0x00cff3000000ffff, 0x0020fb0000000000
	.quad 0x0000890000000067, 0
gdt_pointer:
	.word gdt_pointer - gdt - 1
	.quad gdt
idt_pointer:
	.word 1023
	.quad idt
task_state:
	.long 0
	.quad stack_top
	.space 96
cell:	.quad 0
	.balign 4096
	.space 4096
stack_top:
	.space 4096
user_stack_top:
