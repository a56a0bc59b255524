/* The first process of a PID namespace ignores its own signals, but a fault ends it. */
#include <sched.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

#define EXIT_SKIPPED 77

int main(void)
{
	if (unshare(CLONE_NEWUSER | CLONE_NEWPID) != 0)
		err(EXIT_SKIPPED, "needs user namespaces");
	setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
	pid_t child = fork();
	require("fork", child >= 0);
	if (child == 0)
		__builtin_trap();
	int status;
	check("it dies of the signal",
	      waitpid(child, &status, 0) == child && WTERMSIG(status) == SIGILL);
	return check_status();
}
