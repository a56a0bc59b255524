/* uint64_t machine_sum_counts(const uint32_t *words, size_t groups): adds up the low bytes of
 * groups of 16 words. Vector registers are the guest's, so it puts back those that it uses. */
	.text
	.globl machine_sum_counts
machine_sum_counts:
	sub $88, %rsp
	.irp number, 0, 1, 2, 3, 4
	movups %xmm\number, 16 * \number(%rsp)
	.endr
	pxor %xmm0, %xmm0
	pxor %xmm1, %xmm1
	pcmpeqd %xmm2, %xmm2
	psrld $24, %xmm2
	test %rsi, %rsi
	jz 2f
	/* A count is at most 96, so two of them can be added with no carry out of the byte. */
1:	movups (%rdi), %xmm3
	movups 16(%rdi), %xmm4
	paddd %xmm4, %xmm3
	pand %xmm2, %xmm3
	paddd %xmm3, %xmm0
	movups 32(%rdi), %xmm3
	movups 48(%rdi), %xmm4
	paddd %xmm4, %xmm3
	pand %xmm2, %xmm3
	paddd %xmm3, %xmm1
	add $64, %rdi
	dec %rsi
	jnz 1b
2:	paddd %xmm1, %xmm0
	pshufd $0x4e, %xmm0, %xmm1
	paddd %xmm1, %xmm0
	pshufd $0xb1, %xmm0, %xmm1
	paddd %xmm1, %xmm0
	movd %xmm0, %eax
	.irp number, 0, 1, 2, 3, 4
	movups 16 * \number(%rsp), %xmm\number
	.endr
	add $88, %rsp
	ret

	.section .note.GNU-stack, "", @progbits
