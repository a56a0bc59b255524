/* Prints what a process inherits, so that a recorded run can be compared with a native one. */
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static void print_strings(const char *label, char **strings)
{
	for (; *strings; strings++)
		printf("%s %s%c\n", label, *strings, '\0');
}

static void print_descriptors(void)
{
	DIR *directory = opendir("/proc/self/fd");
	if (!directory)
		exit(2);
	printf("first free descriptor %d\n", dirfd(directory));
	for (struct dirent *entry; (entry = readdir(directory));) {
		int descriptor = (int)strtol(entry->d_name, NULL, 10);
		if (entry->d_name[0] != '.' && descriptor != dirfd(directory))
			printf("descriptor %d flags %x %x terminal %d\n", descriptor,
			       fcntl(descriptor, F_GETFD), fcntl(descriptor, F_GETFL),
			       isatty(descriptor));
	}
	closedir(directory);
}

static void print_signals(void)
{
	sigset_t blocked;
	sigprocmask(SIG_BLOCK, NULL, &blocked);
	for (int number = 1; number < NSIG; number++) {
		struct sigaction action = {0};
		sigaction(number, NULL, &action);
		if (sigismember(&blocked, number))
			printf("signal %d blocked\n", number);
		if (action.sa_handler != SIG_DFL)
			printf("signal %d %s\n", number,
			       action.sa_handler == SIG_IGN ? "ignored" : "handled");
	}
	stack_t stack;
	sigaltstack(NULL, &stack);
	printf("alternate stack flags %d size %zu\n", stack.ss_flags, stack.ss_size);
}

static void print_process(void)
{
	char name[16] = "", directory[4096];
	prctl(PR_GET_NAME, name);
	printf("name %s\n", name);
	printf("executed as %s\n", (const char *)getauxval(AT_EXECFN));
	printf("directory %s\n", getcwd(directory, sizeof directory));
	printf("umask %o\n", umask(0));
	printf("user %u group %u\n", getuid(), getgid());
	printf("personality %x\n", personality(0xffffffff));
	printf("dumpable %d\n", prctl(PR_GET_DUMPABLE));
	printf("no new privileges %d\n", prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0));
	printf("has children %d\n", waitpid(-1, NULL, WNOHANG | __WALL) >= 0);
	printf("in the foreground %d\n", tcgetpgrp(STDIN_FILENO) == getpgrp());
	for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
		struct rlimit limit;
		getrlimit(resource, &limit);
		printf("limit %d %lu %lu\n", resource, limit.rlim_cur, limit.rlim_max);
	}
}

int main(int argc, char **argv)
{
	printf("%d arguments\n", argc);
	print_strings("argument", argv);
	print_strings("environment", environ);
	print_descriptors();
	print_signals();
	print_process();
	return 0;
}
