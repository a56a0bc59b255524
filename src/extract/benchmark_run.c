#include "extract/benchmark_run.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/cleanup.h"

/* A region that has left its path may never stop. */
#define SECONDS_MIN 60
#define SLOWEST_INSTRUCTIONS_A_SECOND 100000

const char *benchmark_emulator(enum trail_isa isa)
{
	static const char *const names[] = {
		[TRAIL_ISA_AARCH64] = "qemu-aarch64", [TRAIL_ISA_RISCV64] = "qemu-riscv64",
		[TRAIL_ISA_PPC64] = "qemu-ppc64",     [TRAIL_ISA_PPC64LE] = "qemu-ppc64le",
		[TRAIL_ISA_S390X] = "qemu-s390x",
	};
	return isa <= TRAIL_ISA_S390X ? names[isa] : NULL;
}

static uint64_t figure(const char *output, const char *key)
{
	const char *found = strstr(output, key);
	return found ? strtoull(found + strlen(key), NULL, 10) : 0;
}

static int start(const char *const *command, int output, pid_t *out)
{
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
	int failure = posix_spawnp(out, *command, &actions, NULL, (char *const *)command,
				   (char *[]){NULL});
	posix_spawn_file_actions_destroy(&actions);
	return failure;
}

struct trail_error *benchmark_run(const char *path, const char *emulator, uint64_t instructions,
				  struct benchmark_timing *out)
{
	const char *command[] = {emulator, path, NULL};
	int ends[2], status = 0;
	pid_t pid;
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_system(errno, "can't run %s", path);
	AUTO_CLOSE int input = ends[0];
	int failure = start(command + !emulator, ends[1], &pid);
	close(ends[1]);
	if (failure)
		return error_system(failure, "can't run %s to check it; --no-check leaves that out",
				    command[!emulator]);
	rlim_t seconds = SECONDS_MIN + instructions / SLOWEST_INSTRUCTIONS_A_SECOND;
	prlimit(pid, RLIMIT_CPU, &(struct rlimit){seconds, seconds}, NULL);

	char output[1024];
	size_t size = 0;
	for (ssize_t got; (got = read(input, output + size, sizeof(output) - 1 - size)) > 0;)
		size += (size_t)got;
	output[size] = '\0';
	waitpid(pid, &status, 0);
	if (status != 0 || !strstr(output, "\nok: "))
		return error_new(TRAIL_ERROR_DIVERGED, "%s fails its own check: %.*s", path,
				 (int)strcspn(size ? output : "it was killed", "\n"),
				 size ? output : "it was killed");
	*out = (struct benchmark_timing){
		figure(output, " cycles="), figure(output, " nanoseconds="),
		figure(output, " patches="), figure(output, " patch_cycles=")};
	return NULL;
}
