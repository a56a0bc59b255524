#include "record/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <paths.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "record/record.h"

static bool is_absent(enum exec_verdict verdict, const struct exec_plan *plan)
{
	return verdict == EXEC_FAILS && !plan->in_interpreter &&
	       (plan->error == ENOENT || plan->error == ENOTDIR || plan->error == ENAMETOOLONG);
}

/* As execvp: a file that may not be run is passed over, but blamed if there is no other. */
static enum exec_verdict search_path(const char *name, struct program *program)
{
	struct exec_plan *plan = &program->plan;
	const char *folders = getenv("PATH");
	int error = ENOENT;
	for (const char *at = folders ? folders : _PATH_DEFPATH; name[0]; at++) {
		int length = (int)strcspn(at, ":");
		if (snprintf(program->path, PATH_BYTES, "%.*s%s%s", length, at, length ? "/" : "",
			     name) < PATH_BYTES) {
			enum exec_verdict verdict =
				exec_plan_make(program->path, program->path, plan);
			if (verdict == EXEC_FAILS && plan->error == EACCES && !plan->in_interpreter)
				error = EACCES;
			else if (!is_absent(verdict, plan))
				return verdict;
		}
		at += length;
		if (!*at)
			break;
	}
	*plan = (struct exec_plan){.error = error};
	return EXEC_FAILS;
}

static bool looks_like_text(const char *path)
{
	char start[80];
	AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t size = read(file, start, sizeof(start));
	return size >= 0 && !memchr(start, '\0', (size_t)size);
}

static struct trail_error *explain(const char *name, enum exec_verdict verdict,
				   const struct exec_plan *plan)
{
	char subject[2 * PATH_BYTES + 32];
	snprintf(subject, sizeof(subject), "%s%s%s", name,
		 plan->in_interpreter ? ": its interpreter " : "",
		 plan->in_interpreter ? plan->interpreter : "");
	switch (verdict) {
	case EXEC_FAILS:
		if (plan->error == ENOENT && !plan->in_interpreter && !strchr(name, '/'))
			return error_new(TRAIL_ERROR_SYSTEM,
					 "%s: not found on the PATH; for a file here, write ./%s",
					 name, name);
		return error_system(plan->error, "can't run %s", subject);
	case EXEC_OTHER_ISA:
		return error_new(
			TRAIL_ERROR_UNSUPPORTED,
			"%s is for another instruction set (ELF machine %u); the native "
			"recorder runs only x86-64 programs, and --source qemu only those for "
			"Arm, AArch64, RISC-V 64, ppc64, s390x and x86",
			subject, plan->machine);
	case EXEC_PRIVILEGED:
		return error_new(TRAIL_ERROR_UNSUPPORTED,
				 "%s %s, and would lose its privileges; record it as its owner",
				 subject, exec_verdict_text(verdict));
	case EXEC_UNREADABLE:
		return error_new(TRAIL_ERROR_SYSTEM, "%s can't be read, as recording needs",
				 subject);
	default:
		return error_new(TRAIL_ERROR_UNSUPPORTED,
				 "%s is damaged, or in a format other than ELF or a script",
				 subject);
	}
}

struct trail_error *program_find(char *const *command, struct program *program, int *status)
{
	const char *name = command[0];
	struct exec_plan *plan = &program->plan;
	enum exec_verdict verdict;
	program->command = command;
	if (strchr(name, '/')) {
		snprintf(program->path, PATH_BYTES, "%s", name);
		verdict = exec_plan_make(name, program->path, plan);
	} else {
		verdict = search_path(name, program);
	}

	program->needs_shell = verdict == EXEC_UNKNOWN_FORMAT && !plan->in_interpreter &&
			       looks_like_text(program->path);
	if (program->needs_shell)
		verdict = exec_plan_make(_PATH_BSHELL, _PATH_BSHELL, plan);
	if (verdict == EXEC_LOADABLE)
		return NULL;
	*status = verdict == EXEC_FAILS && plan->error == ENOENT ? RECORD_STATUS_NOT_FOUND
								 : RECORD_STATUS_CANNOT_RUN;
	return explain(name, verdict, plan);
}

void program_release(struct program *program)
{
	close(program->plan.program);
}

static const char **make_arguments(const struct program *program)
{
	const struct exec_plan *plan = &program->plan;
	size_t count = 0;
	while (program->command[count])
		count++;
	const char **arguments = calloc(SCRIPT_WORDS_MAX + count + 2, sizeof(*arguments));
	if (!arguments)
		return NULL;

	size_t used = plan->word_count;
	memcpy(arguments, plan->words + SCRIPT_WORDS_MAX - used, used * sizeof(*arguments));
	if (!used)
		arguments[used++] = program->needs_shell ? _PATH_BSHELL : program->command[0];
	if (program->needs_shell)
		arguments[used++] = program->path;
	memcpy(arguments + used, program->command + 1, count * sizeof(*arguments));
	return arguments;
}

static int become(const char *path, const char **arguments, uint64_t mask,
		  const struct inheritance *inheritance)
{
	syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof(mask));
	sigaction(SIGCHLD, &inheritance->child_action, NULL);
	if (inheritance->output_to_stderr)
		dup2(STDERR_FILENO, STDOUT_FILENO);
	if (inheritance->has_no_input)
		dup2(open(_PATH_DEVNULL, O_RDONLY | O_CLOEXEC), STDIN_FILENO);
	if (inheritance->is_debugged) {
		personality((unsigned)personality(UINT32_MAX) | ADDR_NO_RANDOMIZE);
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	}
	execv(path, (char *const *)arguments);
	return errno;
}

static void prepare_start(const struct program *program, struct channel *channel, int32_t number,
			  const struct inheritance *inheritance, char path[RUNTIME_PATH_BYTES])
{
	struct exec_ticket ticket = {number, program->plan.program, inheritance->mask.__val[0], 0};
	snprintf(channel->program_name, PATH_BYTES, "%s",
		 program->needs_shell ? _PATH_BSHELL : program->path);
	exec_spell_ticket(channel->settings.runtime_path, &ticket, path);
}

struct trail_error *program_become(const struct program *program, struct channel *header)
{
	struct inheritance inheritance = {0};
	char path[RUNTIME_PATH_BYTES];
	sigprocmask(SIG_BLOCK, NULL, &inheritance.mask);
	sigaction(SIGCHLD, NULL, &inheritance.child_action);
	AUTO_CLOSE int file = memfd_create("backtrail-settings", 0);
	AUTO_FREE const char **arguments = make_arguments(program);
	prepare_start(program, header, TICKET_FOR_FUZZING - file, &inheritance, path);
	int failure = arguments && write(file, header, sizeof(*header)) == sizeof(*header)
			      ? become(path, arguments, UINT64_MAX, &inheritance)
			      : errno;
	return error_system(failure, "can't start %s", program->command[0]);
}

struct trail_error *launch_file(const char *name, const char *path, const char **arguments,
				uint64_t mask, const struct inheritance *inheritance, pid_t *out)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_system(errno, "can't start %s", name);
	AUTO_CLOSE int report = ends[0];
	pid_t pid = fork();
	if (pid == 0) {
		int failure = become(path, arguments, mask, inheritance);
		_exit(write(ends[1], &failure, sizeof(failure)) < 0);
	}
	int failure = pid < 0 ? errno : 0;
	close(ends[1]);
	if (pid > 0 && read(report, &failure, sizeof(failure)) > 0)
		waitpid(pid, NULL, 0);
	if (failure)
		return error_system(failure, "can't start %s", name);
	*out = pid;
	return NULL;
}

struct trail_error *program_launch(const struct program *program, const struct segment *segment,
				   const struct inheritance *inheritance, pid_t *out)
{
	char path[RUNTIME_PATH_BYTES];
	prepare_start(program, segment->channel, segment->number, inheritance, path);

	AUTO_FREE const char **arguments = make_arguments(program);
	if (!arguments)
		return error_no_memory();
	/* The runtime starts with every signal blocked, and sets the program's mask itself. */
	return launch_file(program->command[0], path, arguments, UINT64_MAX, inheritance, out);
}
