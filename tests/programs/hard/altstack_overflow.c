/* A stack overflow is caught on a sigaltstack and left by siglongjmp, three times. Changing the
 * alternate stack while on it gives EPERM. */
#include "check.h"

#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>

static char alternate[1 << 15];
static sigjmp_buf escape;
static volatile int caught;

static void on_overflow(int number)
{
	(void)number;
	stack_t now, other = {.ss_sp = alternate, .ss_size = sizeof alternate / 2};
	char *sp = (char *)&now;
	sigaltstack(NULL, &now);
	caught += sp > alternate && sp < alternate + sizeof alternate &&
		  now.ss_flags == SS_ONSTACK && sigaltstack(&other, NULL) < 0 && errno == EPERM;
	siglongjmp(escape, 1);
}

static int dive(int depth)
{
	return depth < 0 ? 0 : dive(depth + 1) + 1;
}

static void *worker(void *unused)
{
	sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, NULL);
	for (volatile int i = 0; i < 3; i++)
		if (!sigsetjmp(escape, 1))
			dive(0);
	return unused;
}

int main(void)
{
	struct sigaction action = {.sa_handler = on_overflow, .sa_flags = SA_ONSTACK};
	sigaction(SIGSEGV, &action, NULL);

	pthread_t thread;
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 1 << 18);
	require("pthread_create", !pthread_create(&thread, &attributes, worker, NULL));
	pthread_join(thread, NULL);
	check("three overflows caught", caught == 3);
	return check_status();
}
