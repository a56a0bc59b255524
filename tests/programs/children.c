/* Runs the program that it is given through fork, vfork and posix_spawn. */
#include "check.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

static bool exits_with(pid_t child, int code)
{
	int status;
	return waitpid(child, &status, 0) == child && WIFEXITED(status) &&
	       WEXITSTATUS(status) == code;
}

__attribute__((noinline)) static int only_in_child(void)
{
	static volatile int code = 7;
	return code;
}

int main(int argc, char **argv)
{
	require("a program to run", argc > 1);
	char **command = argv + 1;

	pid_t child = fork();
	if (!child)
		_exit(only_in_child());
	check("fork", exits_with(child, 7));

	child = fork();
	if (!child) {
		execv(*command, command);
		_exit(127);
	}
	check("fork and exec", exits_with(child, 0));

	child = vfork(); /* NOLINT(*vfork): it is under test. */
	if (!child) {
		execv(*command, command);
		_exit(127);
	}
	check("vfork and exec", exits_with(child, 0));

	require("posix_spawn", !posix_spawn(&child, *command, NULL, NULL, command, environ));
	check("posix_spawn", exits_with(child, 0));
	return check_status();
}
