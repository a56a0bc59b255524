/* Each scene leaves its calls in another unusual way, and probes the stack before and after. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "check.h"
#include "probe.h"

#define STACK_SIZE (1 << 16)
#define COROUTINES 3
#define THREADS 3
#define TICKS 50

/* Calls `last` from under that many frames of itself. */
static FUNCTION void descend(int depth, void (*last)(void))
{
	if (depth > 1)
		descend(depth - 1, last);
	else
		last();
	STAY();
}

static FUNCTION void leaf(void)
{
	PROBE();
}

static void (*volatile leaf_pointer)(void) = leaf;

static FUNCTION void jump_indirectly(void)
{
	leaf_pointer();
}

static FUNCTION void jump_directly(void)
{
	jump_indirectly();
}

static void pong(int left);

static FUNCTION void ping(int left)
{
	if (left)
		pong(left - 1);
	else
		leaf();
}

static FUNCTION void pong(int left)
{
	ping(left);
}

static FUNCTION void tail_calls(void)
{
	jump_directly();
	ping(10000);
	PROBE();
}

static FUNCTION void recursion(void)
{
	descend(100, leaf);
	descend(2, leaf);
	PROBE();
}

static sigjmp_buf landing;

static FUNCTION void jump_out(void)
{
	PROBE();
	siglongjmp(landing, 1);
}

/* Only one of its frames calls sigsetjmp, and that is not the innermost. */
static FUNCTION void nest(int depth)
{
	if (depth == 3 && sigsetjmp(landing, 0)) {
		PROBE();
		return;
	}
	if (depth < 5)
		nest(depth + 1);
	else
		descend(2, jump_out);
	STAY();
}

static FUNCTION void long_jumps(void)
{
	nest(1);
	nest(2);
	PROBE();
}

static void handle(int number, void (*handler)(int), int flags)
{
	struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
	require("sigaction", sigaction(number, &action, NULL) == 0);
}

static FUNCTION void on_signal(int number)
{
	if (number == SIGUSR1)
		(void)raise(SIGUSR2);
	PROBE();
}

static FUNCTION void send_signal(void)
{
	(void)raise(SIGUSR1);
	PROBE();
}

static FUNCTION void nested_signals(void)
{
	handle(SIGUSR1, on_signal, 0);
	handle(SIGUSR2, on_signal, 0);
	descend(2, send_signal);
	PROBE();
}

static FUNCTION void on_fault(int number)
{
	(void)number;
	jump_out();
	STAY();
}

static int *volatile nowhere;

static FUNCTION void fault(void)
{
	*nowhere = 1;
}

static FUNCTION void alternate_stack(void)
{
	static char memory[STACK_SIZE];
	stack_t stack = {.ss_sp = memory, .ss_size = sizeof(memory)};
	require("sigaltstack", sigaltstack(&stack, NULL) == 0);
	handle(SIGSEGV, on_fault, SA_ONSTACK);
	for (volatile int depth = 1; depth <= 2; depth++) {
		if (!sigsetjmp(landing, 1))
			descend(depth, fault);
		PROBE();
	}
}

static volatile sig_atomic_t ticks;

static FUNCTION void on_tick(int number)
{
	(void)number;
	PROBE();
	ticks++;
}

static FUNCTION void nothing(void)
{
	STAY();
}

/* The signals fall anywhere, such as between a call and its target. */
static FUNCTION void timer(void)
{
	PROBE(); /* backtrace() loads a library the first time, which a handler must not */
	handle(SIGALRM, on_tick, 0);
	for (int seen = 0; seen < TICKS; seen++) {
		setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 100}}, NULL);
		while (ticks == seen)
			descend(3, nothing);
	}
	PROBE();
}

static ucontext_t scheduler;
static ucontext_t contexts[COROUTINES];
static int running;

static FUNCTION void yield(void)
{
	swapcontext(&contexts[running], &scheduler);
	PROBE();
}

/* All of them wait at one address, each under another number of frames. */
static FUNCTION void coroutine(void)
{
	dprintf(STDOUT_FILENO, "planted %p\n", __builtin_return_address(0));
	descend(running + 1, yield);
	descend(running + 4, yield);
	PROBE();
}

static FUNCTION void coroutines(void)
{
	static char stacks[COROUTINES][STACK_SIZE];
	for (running = 0; running < COROUTINES; running++) {
		getcontext(&contexts[running]);
		contexts[running].uc_stack = (stack_t){stacks[running], 0, STACK_SIZE};
		contexts[running].uc_link = &scheduler;
		makecontext(&contexts[running], coroutine, 0);
	}
	for (const char *turn = "012102210"; *turn; turn++) {
		running = *turn - '0';
		swapcontext(&scheduler, &contexts[running]);
		PROBE();
	}
}

static FUNCTION void clean_up(void *unused)
{
	(void)unused;
	PROBE();
}

static FUNCTION void exit_thread(void)
{
	PROBE();
	pthread_exit(NULL);
}

static FUNCTION void *thread(void *depth)
{
	pthread_cleanup_push(clean_up, NULL);
	descend(*(int *)depth, exit_thread);
	pthread_cleanup_pop(0);
	return NULL;
}

static FUNCTION void threads(void)
{
	pthread_t ids[THREADS];
	int depths[THREADS] = {1, 2, 3};
	for (int i = 0; i < THREADS; i++)
		require("pthread_create", pthread_create(&ids[i], NULL, thread, &depths[i]) == 0);
	for (int i = 0; i < THREADS; i++)
		pthread_join(ids[i], NULL);
	PROBE();
}

static FUNCTION void split(void)
{
	pid_t child = fork();
	require("fork", child >= 0 && (child == 0 || waitpid(child, NULL, 0) == child));
	PROBE();
}

static FUNCTION void forks(void)
{
	descend(2, split);
	split();
	pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
	if (child == 0)
		_exit(0);
	require("vfork", waitpid(child, NULL, 0) == child);
	PROBE();
}

static FUNCTION int compare(const void *a, const void *b)
{
	PROBE();
	return *(const char *)a - *(const char *)b;
}

/* The first call goes through the resolver, and the second does not. */
static FUNCTION void lazy_binding(void)
{
	for (int i = 0; i < 2; i++)
		qsort((char[]){2, 1}, 2, 1, compare);
	PROBE();
}

static FUNCTION void overwrite(void *from)
{
	PROBE();
	memset(from, 0x41, 256);
	STAY();
}

static FUNCTION void victim(void)
{
	overwrite(__builtin_frame_address(0));
	STAY();
}

static FUNCTION void smash(void)
{
	descend(2, victim);
	STAY();
}

int main(int argc, char **argv)
{
#define SCENE(name) \
	{ \
#name, name \
	}
	static const struct {
		const char *name;
		void (*play)(void);
	} scenes[] = {
		SCENE(tail_calls),     SCENE(recursion),       SCENE(long_jumps),
		SCENE(nested_signals), SCENE(alternate_stack), SCENE(timer),
		SCENE(coroutines),     SCENE(threads),	       SCENE(forks),
		SCENE(lazy_binding),   SCENE(smash),
	};
	for (size_t i = 0; argc == 2 && i < sizeof(scenes) / sizeof(*scenes); i++) {
		if (strcmp(argv[1], scenes[i].name) == 0) {
			scenes[i].play();
			PROBE();
			return 0;
		}
	}
	errx(2, "usage: scenes SCENE");
}
