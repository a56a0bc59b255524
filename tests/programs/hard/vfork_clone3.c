/* vfork shares memory but not signal handlers; a raw clone3 works or gives ENOSYS; posix_spawn
 * reports an exec that failed. */
#include "check.h"

#include <errno.h>
#include <linux/sched.h>
#include <signal.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile bool written, handled;

static void on_signal(int number)
{
	handled = number == SIGUSR1;
}

static int exit_code(pid_t child)
{
	int status;
	return waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

int main(void)
{
	signal(SIGUSR1, on_signal);
	/* NOLINTBEGIN(*vfork,*Vfork): what the child may not portably do is the test. */
	pid_t child = vfork();
	if (!child) {
		written = true;
		signal(SIGUSR1, SIG_IGN);
		_exit(3);
	}
	/* NOLINTEND(*vfork,*Vfork) */
	check("shared memory", written && exit_code(child) == 3);
	raise(SIGUSR1);
	check("own handlers", handled);

	struct clone_args arguments = {.exit_signal = SIGCHLD};
	child = (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
	if (!child)
		_exit(4);
	check("clone3", child < 0 ? errno == ENOSYS : exit_code(child) == 4);

	char *command[] = {"./no/such/program", NULL};
	check("posix_spawn", posix_spawn(&child, *command, NULL, NULL, command, environ) == ENOENT);
	return check_status();
}
