/* Scenes for triggers, filters and backtrail/control.h. The first argument names one. */
#include <backtrail/control.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

#define REQUESTS 100
#define SLOW_REQUEST 70

#define DEFINE_STEP(name) \
	__attribute__((noinline, used)) void name(long rounds) \
	{ \
		for (long i = 0; i < rounds; i++) \
			__asm__ volatile("# " #name); \
	}
DEFINE_STEP(before)
DEFINE_STEP(handle)
DEFINE_STEP(after)
DEFINE_STEP(never_called)
DEFINE_STEP(in_helper)
DEFINE_STEP(in_bystander)

/* Its first instruction is also the top of its loop, and one further on has a label. */
void count_down(long rounds);
__asm__(".text; .globl count_down, mid_block; .type count_down, @function\n"
	"count_down: dec %rdi; jnz count_down; nop\n"
	"mid_block: nop; nop; ret\n"
	".size count_down, . - count_down");

static jmp_buf escape;
static atomic_int turn;
static volatile sig_atomic_t ticks;

__attribute__((noinline)) void risky(bool leaves)
{
	if (leaves)
		longjmp(escape, 1);
}

static void serve(void)
{
	before(10);
	for (long request = 1; request <= REQUESTS; request++) {
		handle(request == SLOW_REQUEST ? 1000000 : 100);
		count_down(50);
		after(10);
	}
}

/* A call that is left must not seem to last until a later one returns. */
static void leave_a_call(void)
{
	for (volatile int round = 0; round < 2; round++) {
		if (!setjmp(escape))
			risky(round == 0);
		before(1000000);
	}
}

static void await_turn(int wanted)
{
	while (turn != wanted)
		;
}

/* It makes no system call, so nothing in its own log tells when the recording switched. */
static void *helper(void *unused)
{
	pthread_setname_np(pthread_self(), "helper");
	for (int round = 0; round < 3; round++) {
		await_turn(2 * round + 1);
		for (int i = 0; i < 1 << 4 * round; i++)
			in_helper(10);
		turn = 2 * round + 2;
	}
	return unused;
}

static void *bystander(void *pipe_end)
{
	char byte;
	require("read", read(*(int *)pipe_end, &byte, 1) == 1);
	in_bystander(10);
	return NULL;
}

static void take_turns(void)
{
	pthread_t first, second;
	int ends[2];
	require("pipe", pipe(ends) == 0);
	pthread_create(&first, NULL, helper, NULL);
	pthread_create(&second, NULL, bystander, ends);
	pthread_setname_np(second, "bystander");
	for (int round = 0; round < 3; round++) {
		if (round == 1)
			handle(1);
		if (round == 2)
			after(1);
		turn = 2 * round + 1;
		await_turn(2 * round + 2);
	}
	require("write", write(ends[1], "", 1) == 1);
	pthread_join(first, NULL);
	pthread_join(second, NULL);
}

static void on_signal(int number)
{
	ticks += number == SIGALRM;
	if (number == SIGUSR1)
		in_helper(1);
}

/* Signals land between a probe and its instruction. */
static void call_under_signals(void)
{
	struct itimerval often = {{0, 100}, {0, 100}};
	signal(SIGALRM, on_signal);
	setitimer(ITIMER_REAL, &often, NULL);
	for (int i = 0; i < 300000; i++)
		handle(1);
	check("signals came", ticks > 0);
}

/* Each line on standard input is a request, which is then acknowledged. */
static void converse(void)
{
	printf("%d\n", getpid());
	fflush(stdout);
	for (char line[16]; fgets(line, sizeof(line), stdin);) {
		if (line[0] == 'h')
			handle(100);
		else
			after(100);
		puts("done");
		fflush(stdout);
	}
}

static void steer(void)
{
	before(10);
	backtrail_start();
	handle(10);
	backtrail_mark("half \033[1mway");
	backtrail_mark((const char *)8);
	backtrail_snapshot("asked");
	handle(10);
	backtrail_stop();
	after(10);
}

static void crash_in_child(void)
{
	if (fork() == 0) {
		in_helper(10);
		abort();
	}
	wait(NULL);
}

static void raise_signal(void)
{
	signal(SIGUSR1, on_signal);
	before(1);
	raise(SIGUSR1);
	after(1);
}

static void measure_strings(void)
{
	before(1);
	const char *path = getenv("PATH");
	after(path ? (long)strspn(path, "/") : 0);
}

int main(int count, char **arguments)
{
	static const struct {
		const char *name;
		void (*play)(void);
	} scenes[] = {
		{"serve", serve},	    {"longjmp", leave_a_call},
		{"turns", take_turns},	    {"storm", call_under_signals},
		{"converse", converse},	    {"steer", steer},
		{"child", crash_in_child},  {"raise", raise_signal},
		{"ifunc", measure_strings}, {"abort", abort},
	};
	for (int i = 1; i < count; i++) {
		for (size_t k = 0; k < sizeof(scenes) / sizeof(*scenes); k++) {
			if (strcmp(arguments[i], scenes[k].name) == 0)
				scenes[k].play();
		}
	}
	return check_status();
}
