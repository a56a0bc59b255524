/* A process that shares this one's memory ends, and the kernel clears its id there. */
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static char stack[65536] __attribute__((aligned(16)));

static int end_by(void *signal)
{
	if (*(int *)signal)
		kill(getpid(), *(int *)signal);
	_exit(0);
}

static void outlive(const char *what, int signal)
{
	static pid_t id;
	int status;
	pid_t child = clone(end_by, stack + sizeof(stack),
			    CLONE_VM | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID | SIGCHLD,
			    &signal, &id, NULL, &id);
	require("clone", child > 0);
	check(what, waitpid(child, &status, 0) == child && WTERMSIG(status) == signal && id == 0);
}

static int leave_bad_address(void *unused)
{
	(void)unused;
	syscall(SYS_set_tid_address, sizeof(int));
	return 0;
}

static void outlive_bad_address(void)
{
	int status;
	pid_t child = clone(leave_bad_address, stack + sizeof(stack), CLONE_VM | SIGCHLD, NULL);
	require("clone", child > 0);
	check("an id that can't be cleared", waitpid(child, &status, 0) == child && status == 0);
}

int main(void)
{
	outlive_bad_address();
	outlive("exit", 0);
	outlive("SIGTERM", SIGTERM);
	outlive("SIGKILL", SIGKILL);
	return check_status();
}
