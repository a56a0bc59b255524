/* Returns that match no call: swapcontext, a rewritten return address, and unwinding through a
 * signal frame. */
#include "check.h"

#include <pthread.h>
#include <ucontext.h>

static ucontext_t home, away;
static volatile int turns;
static volatile bool ready, cleaned;

int redirect_return(void);
__asm__(".text\n"
	"redirect_return: call 1f; mov $0,%eax; ret\n"
	"1: lea 2f(%rip),%rax; mov %rax,(%rsp); ret\n"
	"2: mov $1,%eax; ret");

static void coroutine(void)
{
	for (;;) {
		turns++;
		swapcontext(&away, &home);
	}
}

static void clean_up(const bool *guard)
{
	cleaned = *guard;
}

static void spin(void)
{
	for (;;)
		ready = true;
}

/* Through a pointer, so that the compiler expects it to throw. */
static void (*volatile block_forever)(void) = spin;

static void *worker(void *unused)
{
	__attribute__((cleanup(clean_up))) bool guard = true;
	pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
	block_forever();
	return unused;
}

int main(void)
{
	static char stack[1 << 16];
	getcontext(&away);
	away.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
	makecontext(&away, coroutine, 0);
	for (volatile int i = 0; i < 1000; i++)
		swapcontext(&home, &away);
	check("swapcontext", turns == 1000);

	pthread_t thread;
	require("pthread_create", !pthread_create(&thread, NULL, worker, NULL));
	/* No system call here: a recorder that makes threads take turns must preempt this one. */
	while (!ready) {
	}
	pthread_cancel(thread);
	pthread_join(thread, NULL);
	check("clean-up after cancellation", cleaned);
	check("rewritten return address", redirect_return());
	return check_status();
}
