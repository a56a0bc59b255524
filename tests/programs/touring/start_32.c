/* The start of a 32-bit x86 program, which needs no 32-bit library. */
#include "vm/work.h"

void _start(void)
{
	work(9);
	__asm__ volatile("int $0x80" : : "a"(1), "b"(0));
}
