/* Leaves blocks early in every way that a program can, and the same way on each run. With an
 * argument, it then dies as that says. */
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))
#define PAGE 4096
#define NO_CODE 0x1000
#define TEN(step) step step step step step step step step step step

static volatile int *pages;
static sigjmp_buf escape;
static volatile int handled;
#if defined(__powerpc64__) && _CALL_ELF == 1
static const uintptr_t descriptor[3] = {NO_CODE};
static void (*volatile nowhere)(void) = (void (*)(void))descriptor;
#else
static void (*volatile nowhere)(void) = (void (*)(void))NO_CODE;
#endif

NOINLINE static void repair(int number, siginfo_t *info, void *context)
{
	(void)number, (void)context;
	handled++;
	mprotect((void *)((uintptr_t)info->si_addr & -(uintptr_t)PAGE), PAGE,
		 PROT_READ | PROT_WRITE);
}

NOINLINE static void give_up(int number)
{
	handled++;
	siglongjmp(escape, number);
}

NOINLINE static void count(int number)
{
	handled += number != 0;
}

static void forbid(void)
{
	mprotect((void *)pages, 4 * PAGE, PROT_NONE);
}

/* The fault is at the head of a loop, where the block's own branch also leads. */
NOINLINE static void sweep(volatile int *at, const volatile int *end)
{
	do
		*at = 1;
	while ((at += 64) < end);
}

/* One block of QEMU's, but several of a trail's. Each store faults. */
NOINLINE static void long_block(volatile int *to, volatile int *scratch)
{
	to[0] = 1;
	TEN(TEN(*scratch += 3;))
	to[PAGE / sizeof(int)] = 2;
	TEN(TEN(*scratch += 5;))
	to[2 * PAGE / sizeof(int)] = 3;
}

/* Compilers make a conditional return of this, where there is one. */
NOINLINE static int maybe(int n, volatile int *out)
{
	if (n & 1)
		return n;
	*out = n;
	*out = n + 1;
	*out = n + 2;
	*out = n + 3;
	*out = n + 4;
	return n;
}

NOINLINE static void bad_instruction(void)
{
	__builtin_trap();
}

NOINLINE static void bad_call(void)
{
	getppid(); /* tells a reader of QEMU's log that the next fault is in a fetch */
	nowhere();
	handled++;
}

NOINLINE static void bad_store(void)
{
	forbid();
	pages[1] = 7;
	handled++;
}

/* QEMU refuses this itself, and the kernel never hears of it. */
NOINLINE static void misaligned(void)
{
	static _Alignas(16) char words[32];
	char *volatile odd = words + 13;
	printf("at %p\n", (void *)odd);
	fflush(stdout);
	__atomic_add_fetch((int *)odd, 1, __ATOMIC_SEQ_CST);
}

NOINLINE static int overflow(int depth)
{
	volatile char frame[4000];
	frame[0] = (char)depth;
	return depth < 0 ? 0 : overflow(depth + 1) + frame[0];
}

NOINLINE static void survive(void (*accident)(void))
{
	if (!sigsetjmp(escape, 1))
		accident();
}

static void handle_all(void (*handler)(int))
{
	signal(SIGSEGV, handler);
	signal(SIGILL, handler);
	signal(SIGTRAP, handler);
}

/* The second handler starts before the first has run an instruction. */
NOINLINE static void two_at_once(void)
{
	sigset_t both;
	sigemptyset(&both);
	sigaddset(&both, SIGUSR1);
	sigaddset(&both, SIGRTMIN);
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count, .sa_flags = SA_NODEFER}, NULL);
	signal(SIGRTMIN, count);
	sigprocmask(SIG_BLOCK, &both, NULL);
	raise(SIGUSR1);
	raise(SIGRTMIN);
	sigprocmask(SIG_UNBLOCK, &both, NULL);
	count(1);
}

NOINLINE static void die(const char *how)
{
	handle_all(strcmp(how, "overflow") == 0 ? count : SIG_DFL);
	if (strcmp(how, "store") == 0)
		bad_store();
	else if (strcmp(how, "call") == 0)
		bad_call();
	else if (strcmp(how, "instruction") == 0)
		bad_instruction();
	else if (strcmp(how, "overflow") == 0)
		overflow(0);
	else if (strcmp(how, "misaligned") == 0)
		misaligned();
	else if (strcmp(how, "abort") == 0)
		abort();
	handled++;
}

int main(int argc, char **argv)
{
	volatile int scratch = 0;
	pages = mmap(NULL, 4 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = repair, .sa_flags = SA_SIGINFO},
		  NULL);
	sweep(pages, pages + 4 * PAGE / sizeof(int));
	forbid();
	long_block(pages, &scratch);
	forbid();
	memcpy((char *)pages + PAGE - 9, argv[0], strlen(argv[0]));
	for (int i = 0; i < 6; i++)
		maybe(i + argc, &scratch);
	two_at_once();

	handle_all(give_up);
	survive(bad_store);
	survive(bad_call);
	survive(bad_instruction);
	printf("handled %d at %p\n", handled, (void *)pages);
	fflush(stdout);
	if (argc > 1)
		die(argv[1]);
	return 0;
}
