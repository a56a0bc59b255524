#include "qemu/rerun.h"

#include <errno.h>
#include <fcntl.h>
#include <paths.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "isa/isa.h"
#include "qemu/arena.h"
#include "qemu/surroundings.h"
#include "qemu/user_setup.h"
#include "record/recording.h"

/* Out of the way of the program's own. */
#define LINK_DESCRIPTOR 1000
#define ROUND_MILLISECONDS 5

struct rerun {
	struct user_setup setup;
	pid_t pid;
	int link;
	int output; /* to be drained; or -1 */
	uint64_t silent_seconds;
	size_t start;
	size_t end;
	uint8_t received[1 << 18];
};

/* Returns the program's end. */
static int open_output(enum output_kind kind, int *ours)
{
	int ends[2];
	if (kind == OUTPUT_TERMINAL) {
		*ours = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
		const char *name = *ours >= 0 && unlockpt(*ours) == 0 ? ptsname(*ours) : NULL;
		return name ? open(name, O_RDWR | O_NOCTTY | O_CLOEXEC) : -1;
	}
	if (kind == OUTPUT_DEVICE)
		return open(_PATH_DEVNULL, O_WRONLY | O_CLOEXEC);
	if (pipe2(ends, O_CLOEXEC) < 0)
		return -1;
	*ours = ends[0];
	return ends[1];
}

static int link_descriptor(void)
{
	struct rlimit limit;
	return getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur <= LINK_DESCRIPTOR
		       ? (int)limit.rlim_cur - 1
		       : LINK_DESCRIPTOR;
}

__attribute__((noreturn)) static void become(const char **command, const char **environment,
					     int input, int output, int link)
{
	setpgid(0, 0);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	dup2(input >= 0 ? input : open(_PATH_DEVNULL, O_RDONLY | O_CLOEXEC), STDIN_FILENO);
	dup2(output, STDOUT_FILENO);
	dup2(output, STDERR_FILENO);
	dup2(link, link_descriptor());
	execve(*command, (char *const *)command, (char *const *)environment);
	_exit(1);
}

static struct trail_error *launch(const struct rerun_plan *plan, struct rerun *rerun)
{
	const struct user_setup *setup = &rerun->setup;
	char plugin[2 * PATH_BYTES];
	AUTO_FREE char *option = NULL;
	int ends[2];
	struct trail_error *err = arena_spell_plugin(plugin);
	if (err)
		return err;
	if (asprintf(&option, "%s,rerun=%d%s", plugin, link_descriptor(), plan->plugin_options) < 0)
		return error_no_memory();
	AUTO_FREE const char **command = guest_program_command(
		&setup->program, setup->qemu, (const char *[]){"-plugin", option, NULL},
		(const char *const *)setup->found.command);
	AUTO_FREE const char **environment = surroundings_environment(plan->surroundings);
	AUTO_CLOSE int output =
		open_output(surroundings_output(plan->surroundings), &rerun->output);
	if (!command || !environment || output < 0 ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_system(errno, "can't start %s", setup->qemu);
	AUTO_CLOSE int theirs = ends[1];
	rerun->link = ends[0];
	rerun->pid = fork();
	if (rerun->pid == 0)
		become(command, environment, plan->input, output, theirs);
	if (rerun->pid < 0)
		return error_system(errno, "can't start %s", setup->qemu);
	setpgid(rerun->pid, rerun->pid);
	return NULL;
}

struct trail_error *rerun_start(const struct rerun_plan *plan, struct rerun **out)
{
	struct rerun *rerun = calloc(1, sizeof(*rerun));
	int status;
	if (!rerun)
		return error_no_memory();
	rerun->link = rerun->output = -1;
	rerun->silent_seconds = plan->silent_seconds;
	struct user_options options = {
		.sysroot =
			plan->sysroot ? plan->sysroot : surroundings_sysroot(plan->surroundings)};
	struct trail_error *err = user_setup_find(plan->command, &options, &rerun->setup, &status);
	if (!err && rerun->setup.program.guest->isa != plan->isa)
		err = error_new(TRAIL_ERROR_UNSUPPORTED, "%s is not for %s", *plan->command,
				isa_name(plan->isa));
	err = err ? err : launch(plan, rerun);
	if (err)
		rerun_destroy(rerun, 0);
	else
		*out = rerun;
	return err;
}

/* A failure shows as the end of the notes. */
void rerun_order(struct rerun *rerun, struct rerun_order order)
{
	send(rerun->link, &order, sizeof(order), MSG_NOSIGNAL);
}

/* Drains the output meanwhile. Returns whether the link can be read. */
static bool wait_a_round(struct rerun *rerun)
{
	struct pollfd both[] = {{rerun->link, POLLIN, 0}, {rerun->output, POLLIN, 0}};
	char unwanted[1 << 16];
	if (poll(both, 2, ROUND_MILLISECONDS) <= 0)
		return false;
	if (both[1].revents && read(rerun->output, unwanted, sizeof(unwanted)) <= 0) {
		close(rerun->output);
		rerun->output = -1;
	}
	return both[0].revents;
}

static uint64_t deadline_in(uint64_t seconds)
{
	return monotonic_now() + seconds * 1000000000;
}

static bool receive(struct rerun *rerun, size_t size)
{
	while (rerun->end - rerun->start < size) {
		memmove(rerun->received, rerun->received + rerun->start, rerun->end - rerun->start);
		rerun->end -= rerun->start;
		rerun->start = 0;
		for (uint64_t deadline = deadline_in(rerun->silent_seconds);
		     !wait_a_round(rerun);) {
			if (monotonic_now() > deadline)
				return false;
		}
		ssize_t got = read(rerun->link, rerun->received + rerun->end,
				   sizeof(rerun->received) - rerun->end);
		if (got <= 0)
			return false;
		rerun->end += (size_t)got;
	}
	return true;
}

struct trail_error *rerun_next(struct rerun *rerun, struct rerun_note *out, const uint8_t **tail)
{
	struct rerun_note note;
	*out = (struct rerun_note){0};
	if (!receive(rerun, sizeof(note)))
		return NULL;
	memcpy(&note, rerun->received + rerun->start, sizeof(note));
	if (note.size > RERUN_PAGE_BYTES || !receive(rerun, sizeof(note) + note.size))
		return NULL;
	*tail = rerun->received + rerun->start + sizeof(note);
	rerun->start += sizeof(note) + note.size;
	*out = note;
	return note.kind != RERUN_FAILED
		       ? NULL
		       : error_new(TRAIL_ERROR_UNSUPPORTED,
				   "%s can't capture regions: %.*s. That takes Debian 12's "
				   "qemu-user, with its default processor",
				   rerun->setup.qemu, (int)note.size, (const char *)*tail);
}

/* It stays unreaped, so that its group's number is still ours to kill. */
static bool has_ended(pid_t pid)
{
	siginfo_t info = {0};
	return waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) < 0 || info.si_pid;
}

void rerun_destroy(struct rerun *rerun, uint64_t seconds)
{
	if (!rerun)
		return;
	if (rerun->link >= 0)
		close(rerun->link);
	rerun->link = -1;
	if (rerun->pid > 0) {
		for (uint64_t deadline = deadline_in(seconds);
		     monotonic_now() < deadline && !has_ended(rerun->pid);)
			wait_a_round(rerun);
		kill(-rerun->pid, SIGKILL);
		waitpid(rerun->pid, NULL, 0);
	}
	if (rerun->output >= 0)
		close(rerun->output);
	free(rerun);
}
