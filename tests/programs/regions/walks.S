/* Fixed addresses, and no libc, so that Valgrind's run makes the same accesses. */
	.globl _start
	.type walk, @function
_start:	lea stack_top(%rip), %rsp
	mov $3, %ebx
1:	call walk
	dec %ebx
	jnz 1b
	lea text(%rip), %rdi
	mov $-1, %rcx
	xor %eax, %eax
	repne scasb
	mov $60, %eax
	xor %edi, %edi
	syscall

/* Reads every 192nd byte, upwards, and writes every 8th, downwards. */
walk:	lea table(%rip), %rsi
	lea table + 65528(%rip), %rdi
	mov $100, %ecx
2:	mov (%rsi), %eax
	mov %rax, (%rdi)
	add $192, %rsi
	sub $8, %rdi
	dec %ecx
	jnz 2b
	ret
	.size walk, . - walk

	.data
text:	.asciz "seven.."

	.bss
	.balign 4096
table:	.skip 65536
	.skip 4096
stack_top:

	.section .note.GNU-stack, "", @progbits
