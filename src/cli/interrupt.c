#include "cli/interrupt.h"

#include <signal.h>
#include <stddef.h>

static volatile sig_atomic_t interrupted;

static void note_interrupt(int number)
{
	interrupted = number;
}

/* One that is ignored, as in a background job, stays so. */
static void catch_signal(int number)
{
	struct sigaction action;
	if (sigaction(number, NULL, &action) != 0 || action.sa_handler == SIG_IGN)
		return;
	action = (struct sigaction){.sa_handler = note_interrupt,
				    .sa_flags = (int)(SA_RESETHAND | SA_RESTART)};
	sigaction(number, &action, NULL);
}

void interrupt_catch(void)
{
	catch_signal(SIGINT);
	catch_signal(SIGTERM);
}

const volatile int *interrupt_flag(void)
{
	return &interrupted;
}
