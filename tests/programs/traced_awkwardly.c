/* For tracepoints among faults, among signals, and before an exec of the program that it names. */
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

#define KEPT __attribute__((noinline, noclone))

enum {
	PAGE = 4096,
	TICKS = 50
};

static char *page;
static sigjmp_buf escape;
static volatile long ticks;

/* Its first instruction is the store. */
KEPT __attribute__((section(".traced"))) static void store(char *place, int value)
{
	*(volatile char *)place = (char)value;
}

KEPT static void done(void)
{
	__asm__ volatile("");
}

KEPT static void tick(int number)
{
	(void)number;
	ticks++;
}

static void allow(int number)
{
	(void)number;
	mprotect(page, PAGE, PROT_READ | PROT_WRITE); /* NOLINT(bugprone-signal-handler) */
}

static void leave(int number)
{
	siglongjmp(escape, number); /* NOLINT(bugprone-signal-handler) */
}

static void fault(void)
{
	signal(SIGSEGV, allow);
	store(page, 1);
	store(page, 2);
	mprotect(page, PAGE, PROT_NONE);
	signal(SIGSEGV, leave);
	if (!sigsetjmp(escape, 1))
		store(page, 3);
	signal(SIGSEGV, SIG_DFL);
	store(page, 4);
}

static void store_among_signals(void)
{
	long stores = 0;
	signal(SIGALRM, tick);
	setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
	for (char place; ticks < TICKS && stores < 500000; stores++)
		store(&place, 0);
	while (!ticks)
		pause();
	signal(SIGALRM, SIG_IGN);
	printf("<%ld %ld>\n", ticks, stores);
	fflush(stdout);
}

int main(int count, char **arguments)
{
	const char *mode = count > 1 ? arguments[1] : "";
	page = mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (strcmp(mode, "faults") == 0) {
		fault();
	} else if (strcmp(mode, "signals") == 0) {
		store_among_signals();
	} else {
		store(&(char){0}, 0);
		execl(mode, mode, NULL);
	}
	done();
	return 0;
}
