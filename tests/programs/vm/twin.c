/* A static program with no library, whose path depends on nothing but how many arguments it has.
 * It touches new pages in the middle of blocks, and yields, so that its copies take turns. */
#include "work.h"

#define PAGE_BYTES 4096
#define PAGES 64

#if defined(__aarch64__)
enum {
	YIELD = 124,
	EXIT = 94
};
__asm__(".globl _start\n_start: ldr x0, [sp]\n b begin\n"
	"call_kernel: mov x8, x0\n mov x0, x1\n svc #0\n ret");
#elif defined(__arm__)
enum {
	YIELD = 158,
	EXIT = 248
};
__asm__(".globl _start\n.type _start, %function\n_start: ldr r0, [sp]\n b begin\n"
	".type call_kernel, %function\n"
	"call_kernel: push {r7, lr}\n mov r7, r0\n mov r0, r1\n svc #0\n pop {r7, pc}");
#else
enum {
	YIELD = 24,
	EXIT = 231
};
__asm__(".globl _start\n_start: mov (%rsp), %rdi\n call begin\n"
	"call_kernel: mov %rdi, %rax\n mov %rsi, %rdi\n syscall\n ret");
#endif

void call_kernel(long number, long argument);
void begin(unsigned argument_count);

static volatile char pages[PAGES][PAGE_BYTES];

void begin(unsigned argument_count)
{
	for (unsigned page = 0; page < PAGES; page++) {
		pages[page][0] = (char)work(20 + argument_count);
		call_kernel(YIELD, 0);
	}
	call_kernel(EXIT, 0);
}
