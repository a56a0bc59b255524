#include "hardware/live_target.h"

#include <dirent.h>
#include <errno.h>
#include <paths.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/text.h"

#define GRACE_MILLISECONDS 1000
#define PROC_PATH_BYTES 64

static _Noreturn void be_child(const struct live_request *request, const sigset_t *mask, int gate)
{
	char go = 0;
	if (read(gate, &go, sizeof(go)) == sizeof(go)) {
		if (request->output_to_stderr)
			dup2(STDERR_FILENO, STDOUT_FILENO);
		sigprocmask(SIG_SETMASK, mask, NULL);
		execvp(request->command[0], request->command);
		int number = errno;
		(void)send(gate, &number, sizeof(number), MSG_NOSIGNAL);
	}
	_exit(LIVE_STATUS_FAILED);
}

static struct trail_error *launch(const struct live_request *request, const sigset_t *mask,
				  struct live_target *target)
{
	int gates[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gates) != 0)
		return error_system(errno, "can't start %s", request->command[0]);
	AUTO_CLOSE int childs = gates[1];
	target->gate = gates[0];
	target->pid = fork();
	if (target->pid == 0) {
		close(target->gate);
		be_child(request, mask, childs);
	}
	if (target->pid < 0)
		return error_system(errno, "can't start %s", request->command[0]);
	/* If it was inherited as ignored, there would be no status to wait for. */
	signal(SIGCHLD, SIG_DFL);
	target->is_child = true;
	put_bytes(&target->threads, &target->pid, sizeof(target->pid));
	return NULL;
}

static struct trail_error *list_threads(struct live_target *target)
{
	char path[PROC_PATH_BYTES];
	snprintf(path, sizeof(path), "/proc/%d/task", target->pid);
	DIR *folder = opendir(path);
	if (!folder)
		return errno == ENOENT
			       ? error_new(TRAIL_ERROR_SYSTEM, "there is no process %d",
					   target->pid)
			       : error_system(errno, "can't list the threads of %d", target->pid);
	uint64_t tid = 0;
	for (const struct dirent *entry; (entry = readdir(folder));)
		if (text_to_number(entry->d_name, &tid))
			put_bytes(&target->threads, &(pid_t){(pid_t)tid}, sizeof(pid_t));
	closedir(folder);
	/* The first that is listed is the process, even if the user named another of its threads.
	 */
	if (target->threads.size)
		memcpy(&target->pid, target->threads.data, sizeof(target->pid));
	return NULL;
}

struct trail_error *live_target_find(const struct live_request *request, const sigset_t *mask,
				     struct live_target *out)
{
	*out = (struct live_target){.pid = request->pid, .gate = -1, .ending = -1};
	struct trail_error *err = request->pid ? list_threads(out) : launch(request, mask, out);
	if (err)
		return err;
	out->ending = (int)syscall(SYS_pidfd_open, out->pid, 0);
	return out->threads.failed ? error_no_memory() : NULL;
}

static struct trail_error *refuse_program(const char *name, int number, int *status)
{
	*status = number == ENOENT ? LIVE_STATUS_NOT_FOUND : LIVE_STATUS_CANNOT_RUN;
	if (number == ENOENT && !strchr(name, '/'))
		return error_new(TRAIL_ERROR_SYSTEM,
				 "%s: not found on the PATH; for a file here, write ./%s", name,
				 name);
	return error_system(number, "can't run %s", name);
}

struct trail_error *live_program_check(const struct live_request *request, int *status)
{
	if (request->pid)
		return NULL;
	const char *name = request->command[0];
	AUTO_FREE char *path = strchr(name, '/') ? strdup(name) : live_program_path(request);
	struct stat file;
	if (!path || stat(path, &file) != 0 || access(path, X_OK) != 0)
		return refuse_program(name, path ? errno : ENOENT, status);
	return S_ISREG(file.st_mode) ? NULL : refuse_program(name, EACCES, status);
}

struct trail_error *live_target_start(struct live_target *target, const char *name, int *status)
{
	if (!target->is_child)
		return NULL;
	AUTO_CLOSE int gate = target->gate;
	target->gate = -1;
	int number = 0;
	if (send(gate, "", 1, MSG_NOSIGNAL) != 1)
		return error_system(errno, "can't start %s", name);
	if (TEMP_FAILURE_RETRY(read(gate, &number, sizeof(number))) <= 0)
		return NULL;
	target->has_ended = waitpid(target->pid, NULL, 0) == target->pid;
	return refuse_program(name, number, status);
}

static bool ends_within(const struct live_target *target, int milliseconds)
{
	return poll(&(struct pollfd){target->ending, POLLIN, 0}, 1, milliseconds) > 0;
}

void live_target_check(struct live_target *target)
{
	if (target->has_ended)
		return;
	if (target->is_child)
		target->has_ended = waitpid(target->pid, &target->status, WNOHANG) != 0;
	else
		target->has_ended =
			ends_within(target, 0) || (kill(target->pid, 0) != 0 && errno == ESRCH);
}

void live_target_end(struct live_target *target)
{
	if (!target->is_child || target->has_ended)
		return;
	kill(target->pid, SIGTERM);
	if (!ends_within(target, GRACE_MILLISECONDS))
		kill(target->pid, SIGKILL);
	target->has_ended = waitpid(target->pid, &target->status, 0) != 0;
}

void live_target_release(struct live_target *target)
{
	cleanup_close(&target->gate);
	if (target->is_child && target->gate >= 0)
		waitpid(target->pid, NULL, 0);
	cleanup_close(&target->ending);
	bytes_release(&target->threads);
}

char *live_program_path(const struct live_request *request)
{
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "/proc/%d/exe", request->pid);
	const char *name = request->pid ? path : request->command[0];
	if (strchr(name, '/'))
		return realpath(name, NULL);
	const char *folders = getenv("PATH");
	for (folders = folders ? folders : _PATH_DEFPATH; *folders;) {
		int length = (int)strcspn(folders, ":");
		struct stat status;
		if (snprintf(path, sizeof(path), "%.*s%s%s", length, folders, length ? "/" : "",
			     name) < PATH_MAX &&
		    stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0)
			return realpath(path, NULL);
		folders += length + (folders[length] == ':');
	}
	return NULL;
}
