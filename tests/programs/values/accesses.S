/* Loads and stores whose addresses and values test_values.py knows. */
	.intel_syntax noprefix
	.data
	.globl cells
cells:	.quad 0x1122334455667788, 0, 0, 0
text:	.asciz "abcdefg"
copy:	.zero 200

	.text
	.globl _start
_start:
	lea rbx, [rip + cells]
	mov eax, [rbx]
	mov [rbx + 8], ax
	add qword ptr [rbx + 8], 2
	mov edx, 5
	cmpxchg [rbx + 16], rdx /* fails */
	cmpxchg [rbx + 16], rdx
	movups xmm0, [rbx]
	lea rsi, [rip + text]
	lea rdi, [rip + copy]
	mov ecx, 3
	rep movsb
	lea rdi, [rip + text]
	mov al, 'e'
	mov rcx, -1
	repne scasb
	lea rdi, [rip + copy]
	mov ecx, 200
	rep stosb
	xor edi, edi
	mov eax, 60
	syscall

	.section .note.GNU-stack, "", @progbits
