# What every random program shares: start-up, signal handlers, and printing the hash.
# The generator supplies `body`, `signal_flags` and the table `boundaries`.
# No address ever reaches the hash, so it is the same wherever the program is loaded.

	.set GREGS, 40			# offsets in ucontext_t
	.set SAVED_RSP, GREGS + 15 * 8
	.set SAVED_RIP, GREGS + 16 * 8
	.set SAVED_FLAGS, GREGS + 17 * 8
	.set STATUS_FLAGS, 0xcd5
	.set SIGALRM, 14
	.set ALTERNATE_STACK_SIZE, 1 << 17

	.text
	.globl _start
text_start:
_start:
	mov %rsp, first_rsp(%rip)
	lea alternate_stack(%rip), %rax
	mov %rax, stack_spec(%rip)
	lea stack_spec(%rip), %rdi
	xor %esi, %esi
	mov $131, %eax			# sigaltstack
	syscall
	lea on_fault(%rip), %rbx
	mov $4, %edi			# SIGILL
	call install
	mov $5, %edi			# SIGTRAP
	call install
	mov $8, %edi			# SIGFPE
	call install
	mov $11, %edi			# SIGSEGV
	call install
	cmpq $2, (%rsp)
	jb run
	mov 16(%rsp), %rsi
	call parse_number
	mov %rax, rounds(%rip)
	cmpq $3, (%rsp)
	jb run
	mov 24(%rsp), %rsi
	call parse_number
	mov %rax, timer_delay(%rip)
	call mark_boundaries
	lea on_timer(%rip), %rbx
	mov $SIGALRM, %edi
	call install
	call arm_timer
run:
	call body
	decq rounds(%rip)
	jnz run

	mov hash(%rip), %eax
	lea data(%rip), %rsi
	mov $DATA_SIZE / 8, %ecx
1:
	crc32q -8(%rsi,%rcx,8), %rax
	loop 1b
	lea digits(%rip), %rbx
	lea line(%rip), %rsi
	mov %eax, %edx
	mov $8, %ecx
2:
	mov %edx, %eax
	and $15, %eax
	xlat
	mov %al, -1(%rsi,%rcx)
	shr $4, %edx
	loop 2b
	mov $1, %edi
	mov $9, %edx
	mov $1, %eax			# write
	syscall
	xor %edi, %edi
	cmpq $0, timer_delay(%rip)
	je exit
	cmpq $0, ticks(%rip)
	jne exit
	mov $5, %edi
exit:
	mov $231, %eax			# exit_group
	syscall

# Handles signal %edi with %rbx.
install:
	lea action(%rip), %rsi
	mov %rbx, (%rsi)
	movq $signal_flags, 8(%rsi)
	lea restorer(%rip), %rax
	mov %rax, 16(%rsi)
	xor %edx, %edx
	mov $8, %r10d
	mov $13, %eax			# rt_sigaction
	syscall
	ret

restorer:
	mov $15, %eax			# rt_sigreturn
	syscall

# The decimal number at %rsi, in %rax.
parse_number:
	xor %eax, %eax
1:
	movzbl (%rsi), %ecx
	jrcxz 2f
	imul $10, %rax
	lea -48(%rax,%rcx), %rax
	inc %rsi
	jmp 1b
2:
	ret

mark_boundaries:
	lea boundaries(%rip), %rsi
	lea is_boundary(%rip), %rdi
	mov $(boundaries_end - boundaries) / 4, %ecx
1:
	lodsl
	movb $1, (%rdi,%rax)
	loop 1b
	ret

# One shot at a time, so that the program advances however slowly signals are delivered.
arm_timer:
	xor %edi, %edi
	lea timer_spec(%rip), %rsi
	xor %edx, %edx
	mov $38, %eax			# setitimer
	syscall
	ret

# Hashes the interrupted registers, and skips the instruction that was meant to fault.
on_fault:
	mov SAVED_RIP(%rdx), %rax
	cmp fault_pc(%rip), %rax
	je 1f
	mov $3, %edi
	jmp exit
1:
	mov hash(%rip), %eax
	crc32q %rdi, %rax
	crc32l 8(%rsi), %eax		# si_code
	mov $15, %ecx
2:
	crc32q GREGS-8(%rdx,%rcx,8), %rax
	loop 2b
	mov SAVED_RSP(%rdx), %rcx
	sub first_rsp(%rip), %rcx
	crc32q %rcx, %rax
	mov SAVED_FLAGS(%rdx), %rcx
	and $STATUS_FLAGS, %ecx
	crc32q %rcx, %rax
	mov %eax, hash(%rip)
	mov resume_pc(%rip), %rax
	mov %rax, SAVED_RIP(%rdx)
	mov hash(%rip), %eax
	add %rax, GREGS+3*8(%rdx)	# the saved r11: edits to the context must take effect
	ret

# Checks that the signal came between two of the program's own instructions, then spoils
# registers that the return from the handler must restore.
on_timer:
	incq ticks(%rip)
	mov $4, %edi
	mov first_rsp(%rip), %rax
	sub SAVED_RSP(%rdx), %rax
	cmp $1 << 20, %rax
	jb 1f
	lea alternate_stack(%rip), %rcx
	mov SAVED_RSP(%rdx), %rax
	sub %rcx, %rax
	cmp $ALTERNATE_STACK_SIZE, %rax
	jae exit
1:
	mov SAVED_RIP(%rdx), %rax
	cmp fault_pc(%rip), %rax
	je 2f
	lea text_start(%rip), %rcx
	sub %rcx, %rax
	cmp $text_end - text_start, %rax
	jae exit
	lea is_boundary(%rip), %rcx
	cmpb $0, (%rcx,%rax)
	je exit
2:
	pcmpeqd %xmm0, %xmm0
	pcmpeqd %xmm1, %xmm1
	mov $-1, %rbx
	mov $-1, %r11
	mov $-1, %r15
	jmp arm_timer

	.section .rodata
	.balign 64
digits:
	.ascii "0123456789abcdef"

	.data
	.balign 8
rounds:
	.quad 1
stack_spec:
	.quad 0, 0, ALTERNATE_STACK_SIZE
timer_spec:
	.quad 0, 0, 0
timer_delay:
	.quad 0
line:
	.ascii "........\n"

	.lcomm hash, 8
	.lcomm ticks, 8
	.lcomm first_rsp, 8
	.lcomm fault_pc, 8
	.lcomm resume_pc, 8
	.lcomm action, 32
	.lcomm alternate_stack, ALTERNATE_STACK_SIZE
	.section .note.GNU-stack, "", @progbits
