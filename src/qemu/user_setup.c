#include "qemu/user_setup.h"

#include <errno.h>
#include <fcntl.h>
#include <paths.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "isa/isa.h"
#include "isa/linux.h"
#include "qemu/arena.h"

/* The path is absolute, since a program may exec from another folder. */
static bool find_on_path(const char *name, char out[PATH_BYTES])
{
	const char *folders = getenv("PATH");
	if (strchr(name, '/'))
		return realpath(name, out) && access(out, X_OK) == 0;
	for (const char *at = folders ? folders : _PATH_DEFPATH; *at; at += *at == ':') {
		char candidate[2 * PATH_BYTES];
		int length = (int)strcspn(at, ":");
		snprintf(candidate, sizeof(candidate), "%.*s%s%s", length, at, length ? "/" : "",
			 name);
		if (access(candidate, X_OK) == 0 && realpath(candidate, out))
			return true;
		at += length;
	}
	*out = '\0';
	return false;
}

static bool find_qemu(const struct guest *guest, char out[PATH_BYTES])
{
	char name[32];
	snprintf(name, sizeof(name), "qemu-%s", guest->name);
	return find_on_path(name, out);
}

/* The native recorder's search fails for another ISA, but leaves the path. */
static struct trail_error *find_program(char *const *command, struct user_setup *setup, int *status)
{
	struct trail_error *err = program_find(command, &setup->found, status);
	if (!err)
		program_release(&setup->found);
	if ((!err || setup->found.plan.machine) &&
	    guest_program_examine(setup->found.path, &setup->program)) {
		trail_error_destroy(err);
		return NULL;
	}
	if (err)
		return err;
	*status = RECORD_STATUS_CANNOT_RUN;
	return error_new(TRAIL_ERROR_UNSUPPORTED, "%s is neither an ELF program nor a #! script",
			 command[0]);
}

bool user_setup_find_program(char *const *command, struct user_setup *setup)
{
	int status;
	struct trail_error *err = find_program(command, setup, &status);
	trail_error_destroy(err);
	return !err;
}

static struct trail_error *find_sysroot(const char *given, struct guest_program *program)
{
	char wanted[PATH_BYTES] = "";
	const char *prefix = given ? given : getenv("QEMU_LD_PREFIX");
	if (prefix && !realpath(prefix, wanted) && given)
		return error_system(errno, "can't use --sysroot %s", given);
	bool is_found = guest_program_find_sysroot(program, wanted);
	if (given && (!is_found || strcmp(program->sysroot, wanted) != 0))
		return error_new(TRAIL_ERROR_ARGUMENT, "%s needs %s, for %s, which is not under %s",
				 program->path, program->interpreter, isa_name(program->guest->isa),
				 given);
	if (!is_found)
		return error_new(
			TRAIL_ERROR_SYSTEM,
			"%s needs %s, which is nowhere to be found. Give the folder that "
			"holds its libraries with --sysroot, or install Debian's: apt install "
			"libc6-%s-cross",
			program->path, program->interpreter, program->guest->debian_name);
	return NULL;
}

struct trail_error *user_setup_find(char *const *command, const struct user_options *options,
				    struct user_setup *setup, int *status)
{
	struct trail_error *err = find_program(command, setup, status);
	if (err)
		return err;
	const struct guest *guest = setup->program.guest;
	*status = RECORD_STATUS_FAILED;
	if (options->qemu && !find_on_path(options->qemu, setup->qemu))
		return error_new(TRAIL_ERROR_ARGUMENT, "--qemu %s is not a program that can be run",
				 options->qemu);
	if (!options->qemu && !find_qemu(guest, setup->qemu))
		return error_new(TRAIL_ERROR_SYSTEM,
				 "%s is for %s, and qemu-%s is not on the PATH. " USER_REMEDY,
				 command[0], isa_name(guest->isa), guest->name);
	err = find_sysroot(options->sysroot, &setup->program);
	if (err)
		*status = RECORD_STATUS_CANNOT_RUN;
	return err;
}

static enum user_role role_of(const struct syscall_info *call)
{
	static const struct {
		const char *name;
		enum user_role role;
	} roles[] = {
		{"clone", ROLE_CLONE},
		{"fork", ROLE_FORK},
		{"vfork", ROLE_FORK},
		{"execve", ROLE_EXECVE},
		{"execveat", ROLE_EXECVEAT},
		{"exit", ROLE_EXIT},
		{"exit_group", ROLE_EXIT},
		{"mmap", ROLE_MMAP},
		{"mmap2", ROLE_MMAP},
		{"munmap", ROLE_MUNMAP},
		{"mremap", ROLE_MREMAP},
		{"prctl", ROLE_PRCTL},
		{"rt_sigaction", ROLE_SIGACTION},
		{"sigreturn", ROLE_SIGRETURN},
		{"rt_sigreturn", ROLE_SIGRETURN},
	};
	for (size_t i = 0; i < ARRAY_LENGTH(roles); i++) {
		if (strcmp(call->name, roles[i].name) == 0)
			return roles[i].role == ROLE_MMAP && !call->arguments[1] ? ROLE_OLD_MMAP
										 : roles[i].role;
	}
	return ROLE_NONE;
}

static void describe_calls(enum trail_isa isa, struct user_call out[USER_CALLS_MAX])
{
	for (uint32_t number = 0; number < USER_CALLS_MAX; number++) {
		const struct syscall_info *call = linux_syscall_to_print(isa, number);
		const char *path = call ? strchr(call->arguments, SYSCALL_PATH) : NULL;
		if (call)
			out[number] = (struct user_call){
				(uint8_t)role_of(call),
				path ? (uint8_t)(path - call->arguments + 1) : 0};
	}
}

void user_setup_tell_plugin(const struct user_setup *setup, struct user_settings *out)
{
	memcpy(out->sysroot, setup->program.sysroot, PATH_BYTES);
	for (size_t i = 0; i < GUEST_COUNT; i++) {
		if (&guests[i] == setup->program.guest)
			memcpy(out->guests[i].qemu, setup->qemu, PATH_BYTES);
		else
			find_qemu(&guests[i], out->guests[i].qemu);
		describe_calls(guests[i].isa, out->guests[i].calls);
	}
}

struct trail_error *user_setup_launch(const struct user_setup *setup, const char *const *options,
				      const struct inheritance *inheritance, pid_t *out)
{
	AUTO_FREE const char **command = guest_program_command(
		&setup->program, setup->qemu, options, (const char *const *)setup->found.command);
	if (!command)
		return error_no_memory();
	return launch_file(setup->qemu, setup->qemu, command, inheritance->mask.__val[0],
			   inheritance, out);
}

/* The plugin reports its version, and then makes QEMU exit for want of a log. */
struct trail_error *user_record_probe(void)
{
	char qemu[PATH_BYTES];
	size_t guest = 0;
	while (guest < GUEST_COUNT && !find_qemu(&guests[guest], qemu))
		guest++;
	if (guest == GUEST_COUNT)
		return error_new(TRAIL_ERROR_SYSTEM, "qemu-user is not on the PATH. " USER_REMEDY);
	struct arena arena;
	struct trail_error *err = arena_create(0, &arena);
	if (err)
		return err;

	posix_spawn_file_actions_t quiet;
	posix_spawn_file_actions_init(&quiet);
	posix_spawn_file_actions_addopen(&quiet, STDOUT_FILENO, _PATH_DEVNULL, O_WRONLY, 0);
	posix_spawn_file_actions_adddup2(&quiet, STDOUT_FILENO, STDERR_FILENO);
	char *command[] = {qemu, "-plugin", arena.plugin_option, _PATH_DEVNULL, NULL};
	pid_t pid;
	if (posix_spawn(&pid, qemu, &quiet, NULL, command, environ) == 0)
		waitpid(pid, NULL, 0);
	posix_spawn_file_actions_destroy(&quiet);
	err = arena_check_plugin(&arena, qemu, "Install Debian 12's qemu-user");
	arena_destroy(&arena);
	return err;
}
