// Executes exactly 11510 instructions: `rep stosb` counts once, and so does the exit.
	.text
	.globl _start
_start:
	mov $1000, %ebx             // 3 before the loop
	xor %ebp, %ebp
	lea leaf(%rip), %r15
1:
	test $1, %bl                // 2 x 1000
	jz 2f
	call leaf                   // odd, 500 x: call + 2 in leaf + jmp = 4
	jmp 3f
2:
	call *%r15                  // even, 500 x: call + 2 in leaf = 3
3:
	lea 4f(%rip), %r11          // 2 x 1000
	jmp *%r11
	ud2
4:
	push %rbx                   // 4 x 1000
	pop %rbx
	dec %ebx
	jnz 1b                      // loop total: 2000 + 2000 + 1500 + 2000 + 4000 = 11500
	lea buf(%rip), %rdi         // 7 after the loop
	mov $64, %ecx
	xor %eax, %eax
	rep stosb
	lea -1000(%rbp), %edi       // exit status 0 only if leaf ran 1000 times
	mov $60, %eax
	syscall
leaf:
	inc %ebp
	ret
	.lcomm buf, 64
	.section .note.GNU-stack, "", @progbits
