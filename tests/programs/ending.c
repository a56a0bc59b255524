/* Ends in the way that its arguments name. */
#include <err.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static int *volatile nowhere;
static void (*volatile no_function)(void);

int main(int argc, char **argv)
{
	setrlimit(RLIMIT_CORE, &(struct rlimit){0});
	const char *how = argc > 1 ? argv[1] : "";
	int number = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0;

	if (strcmp(how, "exit") == 0)
		return number;
	if (strcmp(how, "signal") == 0)
		kill(getpid(), number);
	if (strcmp(how, "store") == 0)
		*nowhere = 1;
	if (strcmp(how, "call") == 0)
		no_function();
	if (strcmp(how, "trap") == 0)
		__builtin_trap();
	if (strcmp(how, "exec") == 0 && argc > 2)
		execv(argv[2], argv + 2);
	errx(2, "usage: ending exit CODE | signal NUMBER | store | call | trap | exec PROGRAM...");
}
