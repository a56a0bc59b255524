/* Functions whose graphs are known. With an argument, it runs long enough to be sampled. */
#include <stdlib.h>

static volatile unsigned sink;

/* NOLINTNEXTLINE(misc-no-recursion) */
__attribute__((noinline)) unsigned nest(unsigned rows, unsigned depth)
{
	for (unsigned row = 0; row < rows; row++) {
#pragma GCC unroll 1
		for (unsigned column = 0; column < 20 + sink; column++) {
			if (column % 4 == 3)
				sink = 0;
		}
	}
	if (sink == 12345)
		abort();
	return depth ? nest(rows, depth - 1) + sink : 0;
}

/* The first branch is always taken and the second never is, though both encodings are conditional.
 * So there is one way through. */
__attribute__((noinline)) void foregone(void)
{
#if defined(__riscv)
	__asm__ volatile("beq a0, a0, 1f; add a0, a0, 0; 1: bltu a0, zero, 2f; add a0, a0, 0; 2:");
#elif defined(__powerpc64__)
	__asm__ volatile("bc 20, 0, 1f; addi 3, 3, 0; 1:");
#elif defined(__s390x__)
	__asm__ volatile("brc 15, 1f; lr %r2, %r2; 1: brc 0, 2f; lr %r2, %r2; 2: bcr 0, %r14");
#elif defined(__aarch64__)
	__asm__ volatile("b.al 1f; mov x0, x0; 1: cbnz xzr, 2f; mov x0, x0; 2:");
#elif defined(__arm__)
	__asm__ volatile("bal 1f; mov r0, r0; 1:");
#endif
}

int main(int count, char **arguments)
{
	(void)arguments;
	foregone();
	return (int)nest(count > 1 ? 3000000 : 10, 2);
}
