/* A signal comes at any moment around the start of a blocking call, and only its handler can end
 * the wait. One that was caught but held until the call returned would hang the program. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <unistd.h>

#include "check.h"

#define ROUNDS 3000

static int ends[2];

static void on_timer(int number)
{
	(void)number;
	if (write(ends[1], "x", 1) != 1)
		_exit(2);
}

int main(void)
{
	require("pipe", pipe(ends) == 0);
	prctl(PR_SET_TIMERSLACK, 1);
	sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_timer, .sa_flags = SA_RESTART},
		  NULL);
	int received = 0;
	for (int round = 0; round < ROUNDS; round++) {
		setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 1 + round % 16},
			  NULL);
		for (volatile int delay = 0; delay < round * 3; delay++)
			;
		char byte;
		received += read(ends[0], &byte, 1) == 1;
	}
	check("every wait ends", received == ROUNDS);
	return check_status();
}
