/* Calls that change memory though they fail, or where their arguments don't plainly say. */
#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "code_page.h"

static void partial_discard(void)
{
	uint8_t *pages = map_pages(NULL, 5, READ_WRITE, 0, -1);
	memset(pages, 1, 5 * PAGE);
	require("mlock", mlock(pages + 3 * PAGE, PAGE) == 0);
	check("madvise stops at a locked page", madvise(pages, 5 * PAGE, MADV_DONTNEED) == -1 &&
							!pages[0] && !pages[2 * PAGE] &&
							pages[3 * PAGE] && pages[4 * PAGE]);
}

static void freeing_a_file(void)
{
	int file = memfd_create("file", 0);
	require("ftruncate", ftruncate(file, PAGE) == 0);
	uint8_t *page = map_pages(NULL, 1, READ_WRITE, MAP_PRIVATE, file);
	*page = 1;
	check("MADV_FREE refuses a file", madvise(page, PAGE, MADV_FREE) == -1 && *page);
}

static void length_alone(void)
{
	socklen_t length = 0;
	check("getsockname with no buffer",
	      getsockname(socket(AF_UNIX, SOCK_STREAM, 0), NULL, &length) == 0 && length > 0);
}

static void own_memory(void)
{
	int from = 7, to = 0;
	struct iovec local = {&from, sizeof(from)}, remote = {&to, sizeof(to)};
	check("process_vm_writev to itself",
	      process_vm_writev(getpid(), &local, 1, &remote, 1, 0) == sizeof(to) && to == 7);
}

static void tracee_memory(void)
{
	static volatile long word;
	pid_t child = fork();
	if (child == 0) {
		require("ptrace", ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0);
		raise(SIGSTOP);
		_exit((int)word);
	}
	int status;
	require("waitpid", waitpid(child, &status, 0) == child);
	ptrace(PTRACE_POKEDATA, child, &word, 9L);
	ptrace(PTRACE_CONT, child, NULL, NULL);
	check("a debugger writes only its child",
	      waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 9 && !word);
}

int main(void)
{
	partial_discard();
	freeing_a_file();
	length_alone();
	own_memory();
	tracee_memory();
	return check_status();
}
