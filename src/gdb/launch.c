#include "gdb/launch.h"

#include <errno.h>
#include <ftw.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "gdb/extension.h"
#include "gdb/launch_files.h"
#include "gdb/server.h"
#include "isa/linux.h"
#include "rsp/socket.h"

#define EXIT_CHECK_MILLISECONDS 50
#define FOLDER_PATH_MAX 64 /* which leaves room for a socket's name */

static struct trail_error *make_folder(char path[FOLDER_PATH_MAX + 1])
{
	const char *parent = getenv("TMPDIR");
	/* GDB's commands have no quoting that works everywhere. */
	if (!parent || parent[0] != '/' || strlen(parent) > FOLDER_PATH_MAX - 20 ||
	    strpbrk(parent, " \t\n:\"'\\"))
		parent = "/tmp";
	snprintf(path, FOLDER_PATH_MAX + 1, "%s/backtrail-XXXXXX", parent);
	return mkdtemp(path) ? NULL : error_system(errno, "can't make a folder in %s", parent);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	(void)status;
	(void)kind;
	(void)place;
	remove(path);
	return 0;
}

/* The commands that come before the user's. Each follows a NUL. */
static struct trail_error *write_commands(struct target *target, const struct gdb_launch *launch,
					  const char *folder, const char *address,
					  struct rsp_buffer *out)
{
	/* Any packet may have to replay a long way. */
	rsp_printf(out, "%cset remotetimeout 86400", 0);
	/* In non-stop mode GDB would run a copy of an instruction, and the history would show that.
	 */
	if (target->abilities & TARGET_RUNS_NON_STOP)
		rsp_printf(out, "%cset displaced-stepping off", 0);
	struct trail_error *err = launch_files_prepare(target, folder, out);
	AUTO_FREE char *extension = NULL;
	err = err || !launch->loads_extension ? err : extension_find(&extension);
	if (extension)
		rsp_printf(out, "%csource %s%cmaintenance backtrail-expect", 0, extension, 0);
	if (extension &&
	    (target->abilities & (TARGET_IS_LIVE | TARGET_WAS_ATTACHED)) == TARGET_IS_LIVE)
		rsp_printf(out, "%cmaintenance backtrail-replace-run", 0);
	rsp_printf(out, "%ctarget remote %s", 0, address);
	/* GDB does not name the signal that it connects at. */
	const char *signal = linux_signal_name(target->stop.number);
	if (target->stop.kind == STOP_SIGNAL && signal)
		rsp_printf(out, "%cecho Program terminated with signal %s, %s.\\n", 0, signal,
			   strsignal(target->stop.number));
	return err || !out->failed ? err : error_no_memory();
}

static char **make_words(const char *program, const struct rsp_buffer *commands,
			 char *const *options)
{
	size_t count = 0;
	while (options[count])
		count++;
	char **words = calloc(commands->size + count + 3, sizeof(*words));
	if (!words)
		return NULL;
	size_t at = 0;
	words[at++] = (char *)program;
	words[at++] = "-q";
	for (size_t i = 0; i < commands->size; i++) {
		if (commands->data[i])
			continue;
		words[at++] = "-ex";
		words[at++] = commands->data + i + 1;
	}
	memcpy(words + at, options, count * sizeof(*options));
	return words;
}

static int spawn(char **words, pid_t *out)
{
	sigset_t defaults;
	sigemptyset(&defaults);
	sigaddset(&defaults, SIGINT);
	sigaddset(&defaults, SIGQUIT);
	posix_spawnattr_t attributes;
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigdefault(&attributes, &defaults);
	/* A recorder in this process blocks the signals that it takes. */
	sigemptyset(&defaults);
	posix_spawnattr_setsigmask(&attributes, &defaults);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
	int failure = posix_spawnp(out, words[0], NULL, &attributes, words, environ);
	posix_spawnattr_destroy(&attributes);
	return failure;
}

static struct trail_error *start_gdb(const struct target *target, const struct gdb_launch *launch,
				     const struct rsp_buffer *commands, pid_t *out)
{
	enum trail_isa isa = target->layout->isa;
	bool is_foreign = isa != TRAIL_ISA_X86_64 && isa != TRAIL_ISA_X86_32;
	const char *program = launch->program ? launch->program
			      : is_foreign    ? "gdb-multiarch"
					      : "gdb";
	AUTO_FREE char **words = make_words(program, commands, launch->options);
	if (!words)
		return error_no_memory();
	int failure = spawn(words, out);
	/* Some distributions' gdb knows every ISA, and some users have only gdb-multiarch. */
	if (failure == ENOENT && !launch->program) {
		words[0] = is_foreign ? "gdb" : "gdb-multiarch";
		failure = spawn(words, out);
	}
	return failure ? error_system(failure, "can't run %s (install it, or name one with --gdb)",
				      program)
		       : NULL;
}

static volatile sig_atomic_t running_gdb;

static void pass_on(int number)
{
	if (running_gdb)
		kill(running_gdb, number);
}

/* GDB then ends first, and the folder is still removed. */
static void pass_on_endings(pid_t gdb)
{
	struct sigaction action = {.sa_handler = pass_on, .sa_flags = SA_RESTART};
	running_gdb = gdb;
	sigaction(SIGTERM, &action, NULL);
	sigaction(SIGHUP, &action, NULL);
}

/* GDB may exit without connecting, or disconnect and come back. */
static struct trail_error *serve(struct target *target, const struct gdb_launch *launch,
				 struct rsp_listener *listener, pid_t gdb, int *status)
{
	struct trail_error *err = NULL;
	bool is_over = false;
	int ending = 0;
	pid_t ended = 0;
	while (!err && !is_over && !(ended = waitpid(gdb, &ending, WNOHANG))) {
		if (poll(&(struct pollfd){listener->descriptor, POLLIN, 0}, 1,
			 EXIT_CHECK_MILLISECONDS) <= 0)
			continue;
		AUTO_CLOSE int connection = -1;
		err = rsp_listener_accept(listener, &connection);
		err = err ? err
			  : gdb_serve_beside(target, connection, connection, launch->notice,
					     &is_over);
	}
	rsp_listener_close(listener);
	while (!ended && waitpid(gdb, &ending, 0) < 0 && errno == EINTR)
		;
	*status = WIFSIGNALED(ending) ? 128 + WTERMSIG(ending) : WEXITSTATUS(ending);
	return err;
}

struct trail_error *gdb_launch(struct target *target, const struct gdb_launch *launch, int *status)
{
	char folder[FOLDER_PATH_MAX + 1];
	char address[FOLDER_PATH_MAX + 16];
	struct trail_error *err = make_folder(folder);
	if (err)
		return err;
	snprintf(address, sizeof(address), "%s/gdbserver", folder);
	struct rsp_listener listener = {.descriptor = -1};
	AUTO_RSP_BUFFER struct rsp_buffer commands = {0};
	pid_t gdb = 0;
	err = rsp_listen(address, &listener);
	err = err ? err : write_commands(target, launch, folder, address, &commands);
	signal(SIGINT, SIG_IGN);
	signal(SIGQUIT, SIG_IGN);
	err = err ? err : start_gdb(target, launch, &commands, &gdb);
	if (!err && !(target->abilities & TARGET_IS_LIVE))
		pass_on_endings(gdb);
	err = err ? err : serve(target, launch, &listener, gdb, status);
	running_gdb = 0;
	rsp_listener_close(&listener);
	nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
	return err;
}
