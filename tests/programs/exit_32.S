// A 32-bit program that exits with 32.
	.text
	.globl _start
_start:
	mov $1, %eax
	mov $32, %ebx
	int $0x80

	.section .note.GNU-stack, "", @progbits
