/* A daemon finds no descriptor but its own, takes the highest, uses them all up, and closes them
 * all. After each, it runs new code, starts a thread and forks; the child executes itself
 * if there are descriptors to spare. */
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "code_page.h"

#define LIMIT 64

static int count_open(void)
{
	DIR *folder = opendir("/proc/self/fd");
	require("opendir", folder);
	int count = 0;
	for (struct dirent *entry; (entry = readdir(folder));)
		count += entry->d_name[0] != '.';
	closedir(folder);
	return count - 1;
}

static void *run_new_code(void *unused)
{
	(void)unused;
	uint8_t *code = map_pages(NULL, 1, READ_WRITE | PROT_EXEC, 0, -1);
	write_function(code, 5);
	return call(code) == 5 ? code : NULL;
}

static bool child_succeeds(pid_t child)
{
	int status;
	return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static bool carries_on(const char *self)
{
	pthread_t thread;
	void *result = NULL;
	if (pthread_create(&thread, NULL, run_new_code, NULL) == 0)
		pthread_join(thread, &result);
	pid_t child = fork();
	if (child == 0) {
		_exit(self && execl(self, self, "child", NULL));
	}
	return child_succeeds(child) && result;
}

static bool survives_closing_all(const char *self)
{
	pid_t child = fork();
	if (child == 0) {
		closefrom(0);
		_exit(!carries_on(self) || count_open() != 0 || open("/dev/null", O_RDONLY) != 0);
	}
	return child_succeeds(child);
}

int main(int argc, char **argv)
{
	if (argc > 1)
		return 0;
	printf("%d are open at the start\n", count_open());
	closefrom(3);
	require("setrlimit", setrlimit(RLIMIT_NOFILE, &(struct rlimit){LIMIT, LIMIT}) == 0);
	check("the highest is free", fcntl(1, F_DUPFD_CLOEXEC, LIMIT - 1) == LIMIT - 1);
	check("it carries on with the highest", carries_on(argv[0]));
	check("no other has appeared", count_open() == 4);

	int taken = 0;
	while (open("/dev/null", O_RDONLY | O_CLOEXEC) >= 0)
		taken++;
	check("it can take all the rest", taken == LIMIT - 4);
	check("it carries on with none to spare", carries_on(NULL));
	check("it carries on with all closed", survives_closing_all(argv[0]));
	return check_status();
}
