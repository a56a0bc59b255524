/* Instructions for test_accesses.c. Each runs once, with the registers of a struct trail_registers,
 * and leaves its own there. r8 to r15 are not loaded. */
	.intel_syntax noprefix

#define GENERAL(n) [r15 + 8 * n]
#define FLAGS GENERAL(17)
#define VECTOR(n) [r15 + 160 + 64 * n]

.macro case text:vararg
	.pushsection .rodata
.Ltext\@: .asciz "\text"
	.popsection
	.pushsection .data
	.quad .Ltext\@, .Lstart\@, .Lend\@
	.popsection
.Lstart\@:
	\text
.Lend\@:
	jmp finish
.endm

	.data
	.globl access_cases
	.balign 8
access_cases:

	.text
	.globl run_access_case
run_access_case: /* (registers, start) */
	push rbx; push rbp; push r14; push r15
	mov r15, rdi
	mov r14, rsp
	mov r8, rsi
	push qword ptr FLAGS; popfq
	vmovdqu ymm0, VECTOR(0); vmovdqu ymm1, VECTOR(1); vmovdqu ymm2, VECTOR(2)
	mov rax, GENERAL(0); mov rbx, GENERAL(1); mov rcx, GENERAL(2); mov rdx, GENERAL(3)
	mov rsi, GENERAL(4); mov rdi, GENERAL(5); mov rbp, GENERAL(6); mov rsp, GENERAL(7)
	jmp r8
finish:
	mov GENERAL(0), rax; mov GENERAL(1), rbx; mov GENERAL(2), rcx; mov GENERAL(3), rdx
	mov GENERAL(4), rsi; mov GENERAL(5), rdi; mov GENERAL(6), rbp; mov GENERAL(7), rsp
	vmovdqu VECTOR(0), ymm0
	mov rsp, r14
	pushfq; pop qword ptr FLAGS
	cld
	vzeroupper
	pop r15; pop r14; pop rbp; pop rbx
	ret

	case mov rax, [rbx + rcx * 4 - 9]
	case mov [rbx + 3], ax
	case mov [ebx + ecx * 2], eax
	case mov dword ptr [rip + access_arena + 500], 0x12345678
	case add [rbx], eax
	case xchg [rdi], rax
	case xadd [rdi], dx
	case movzx eax, byte ptr [rsi]
	case movbe [rsi], rax
	case setc byte ptr [rdi]
	case lea rax, [rbx + rcx]
	case nop dword ptr [rbx]
	case prefetcht0 [rbx]
	case prefetchw [rbx]
	case clflush [rbx]
	case push rax
	case push ax
	case pushfq
	case push qword ptr [rsp + 16]
	case pop rax
	case pop ax
	case pop qword ptr [rsp + 16]
	case pop qword ptr [rbx]
	case call . + 5
	case leave
	case enter 16, 0
	case enter 16, 1
	case enter 0, 5
	case movsb
	case movsq
	case lodsw
	case stosd
	case rep movsb
	case rep movsd
	case repne movsw
	case rep stosq
	case addr32 rep stosb
	case repne scasb
	case repe cmpsb
	case xlatb
	case bts [rbx], dx
	case btc [rbx], edx
	case btr [rbx], rdx
	case btc dword ptr [rbx], 77
	case movups [rbx], xmm1
	case movsd xmm0, [rbx]
	case movhps [rbx], xmm1
	case pextrw [rbx], xmm1, 3
	case stmxcsr [rbx]
	case vmovdqu ymm0, [rsi]
	case vmovdqu [rdi], ymm1
	case vextracti128 [rdi], ymm1, 1
	case vbroadcastss ymm0, [rsi]
	case maskmovdqu xmm0, xmm1
	case vmaskmovdqu xmm0, xmm1
	case vmaskmovps [rdi], ymm1, ymm0
	case vmaskmovpd ymm0, ymm1, [rsi]
	case vpmaskmovd xmm0, xmm1, [rsi]
	case vpmaskmovq [rdi], ymm1, ymm0
	case vpgatherdd ymm0, [rbx + ymm2 * 4], ymm1
	case vpgatherdq ymm0, [rbx + xmm2 * 8 + 3], ymm1
	case vgatherdpd xmm0, [rbx + xmm2 * 2], xmm1
	case vpgatherqd xmm0, [rbx + ymm2 * 4], xmm1
	case vgatherqps xmm0, [rbx + xmm2 * 4], xmm1
	case vgatherqpd ymm0, [rbx + ymm2 * 8], ymm1

	.data
	.quad 0, 0, 0

	.section .note.GNU-stack, "", @progbits
