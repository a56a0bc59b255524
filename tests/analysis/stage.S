/* Symbols for synthetic trails. Nothing here runs: the tests make up the code at these offsets. */
.macro function name
	.type \name, @function
\name:	.fill 256, 1, 0x90
	.size \name, 256
.endm

	.text
	.balign 256
.irp name, main, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t
	function \name
.endr
.irp name, a.cold, handler, restorer, __sigsetjmp, __longjmp, swapcontext, setcontext
	function \name
.endr
.irp name, _Unwind_RaiseException, _Unwind_Find_FDE, __x86_indirect_thunk_rax, _dl_runtime_resolve
	function \name
.endr
	/* No symbol describes these. */
	.fill 1024, 1, 0x90

	.section .note.GNU-stack, "", @progbits
