/* A static PIE finds itself in /proc/self/exe, cmdline and auxv, and then executes itself again
 * with an empty environment. */
#include "check.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_same_file(const char *one, const char *other)
{
	struct stat a, b;
	return !stat(one, &a) && !stat(other, &b) && a.st_ino == b.st_ino && a.st_dev == b.st_dev;
}

static unsigned long entry_in_proc(void)
{
	unsigned long pair[2];
	int file = open("/proc/self/auxv", O_RDONLY);
	while (read(file, pair, sizeof pair) == sizeof pair)
		if (pair[0] == AT_ENTRY)
			return pair[1];
	return 0;
}

int main(int argc, char **argv)
{
	if (argc > 1) {
		check("second run", !environ[0] && strcmp(argv[0], "renamed") == 0);
		return check_status() || strcmp(argv[1], "passed") != 0;
	}

	char link[PATH_MAX] = "", command[PATH_MAX] = "";
	check("readlink",
	      readlink("/proc/self/exe", link, sizeof link - 1) > 0 && is_same_file(link, argv[0]));
	check("stat", is_same_file("/proc/self/exe", argv[0]));
	int file = open("/proc/self/cmdline", O_RDONLY);
	check("cmdline", read(file, command, sizeof command - 1) > 0 && !strcmp(command, argv[0]));
	check("auxv", entry_in_proc() == getauxval(AT_ENTRY));

	char *arguments[] = {"renamed", check_status() ? "failed" : "passed", NULL};
	execve("/proc/self/exe", arguments, (char *[]){NULL});
	err(2, "execve");
}
