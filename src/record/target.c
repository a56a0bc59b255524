#include "record/target.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"

#define COMMAND_BYTES_MAX ((size_t)128 << 10)
#define STATUS_BYTES 8192

/* Returns its size; it also ends with NUL. */
static size_t read_task_file(pid_t tid, const char *name, char *out, size_t capacity)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/%d/%s", tid, name);
	AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC);
	size_t size = 0;
	for (ssize_t got; (got = read(file, out + size, capacity - 1 - size)) > 0;)
		size += (size_t)got;
	out[size] = '\0';
	return size;
}

static const char *status_field(pid_t tid, const char *key, char status[STATUS_BYTES])
{
	char label[64];
	snprintf(label, sizeof(label), "\n%s:\t", key);
	read_task_file(tid, "status", status, STATUS_BYTES);
	const char *found = strstr(status, label);
	return found ? found + strlen(label) : NULL;
}

long task_status_number(pid_t tid, const char *key)
{
	char status[STATUS_BYTES];
	const char *field = status_field(tid, key, status);
	return field ? strtol(field, NULL, 10) : -1;
}

char task_state(pid_t tid)
{
	char status[STATUS_BYTES];
	const char *field = status_field(tid, "State", status);
	return field ? field[0] : '\0';
}

bool task_catches(pid_t tid, int signal)
{
	char status[STATUS_BYTES];
	const char *field = status_field(tid, "SigCgt", status);
	return field && (strtoull(field, NULL, 16) >> (signal - 1) & 1);
}

uint64_t task_vdso(pid_t tid)
{
	Elf64_auxv_t entries[128];
	size_t size = read_task_file(tid, "auxv", (char *)entries, sizeof(entries));
	for (size_t i = 0; i < size / sizeof(*entries); i++) {
		if (entries[i].a_type == AT_SYSINFO_EHDR)
			return entries[i].a_un.a_val;
	}
	return 0;
}

static uid_t effective_user(pid_t pid)
{
	char status[STATUS_BYTES];
	const char *field = status_field(pid, "Uid", status);
	return field ? (uid_t)strtoul(field + strcspn(field, "\t"), NULL, 10) : geteuid();
}

static bool has_other_ipc_namespace(pid_t pid)
{
	char path[64];
	struct stat ours, theirs;
	snprintf(path, sizeof(path), "/proc/%d/ns/ipc", pid);
	return stat("/proc/self/ns/ipc", &ours) == 0 && stat(path, &theirs) == 0 &&
	       ours.st_ino != theirs.st_ino;
}

bool process_has_segment(pid_t pid, int number)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/%d/maps", pid);
	FILE *maps = pid == getpid() || has_other_ipc_namespace(pid) ? NULL : fopen(path, "re");
	if (!maps)
		return false;
	char wanted[32];
	snprintf(wanted, sizeof(wanted), " %d ", number);
	AUTO_FREE char *line = NULL;
	size_t capacity = 0;
	bool found = false;
	while (!found && getline(&line, &capacity, maps) > 0) {
		const char *name = strchr(line, '/');
		const char *inode = strstr(line, wanted);
		found = name && inode && inode < name && strncmp(name, "/SYSV00000000 ", 14) == 0;
	}
	fclose(maps);
	return found;
}

/* Filters that the recorder has too, such as a container's, evidently allow what it needs. */
static bool has_own_seccomp_filter(pid_t pid)
{
	pid_t self = getpid();
	return task_status_number(pid, "Seccomp") > 0 &&
	       (task_status_number(pid, "Seccomp") != task_status_number(self, "Seccomp") ||
		task_status_number(pid, "Seccomp_filters") !=
			task_status_number(self, "Seccomp_filters"));
}

static const char *obstacle(pid_t pid)
{
	char status[STATUS_BYTES];
	char state = task_state(pid);
	if (!state)
		return "there is no such process";
	if (pid == getpid())
		return "that is the recorder itself";
	if (task_status_number(pid, "Tgid") != pid)
		return "that is a thread; give its process's id, and choose it with --thread";
	if (state == 'Z' && task_status_number(pid, "Threads") == 1)
		return "it has ended";
	if (state != 'Z' && task_status_number(pid, "VmSize") < 0)
		return "it is part of the kernel";
	if (state == 'T')
		return "it is stopped; send it SIGCONT first";
	if (has_own_seccomp_filter(pid))
		return "its seccomp filter might kill it for the recorder's system calls; start it "
		       "under `backtrail record` instead";
	if (has_other_ipc_namespace(pid))
		return "it is in another IPC namespace; run the recorder there too, as with "
		       "nsenter";
	const char *features = status_field(pid, "x86_Thread_features", status);
	if (features && strncmp(features, "shstk", 5) == 0)
		return "it uses a shadow stack; start it under `backtrail record` instead";
	return NULL;
}

struct trail_error *target_examine(pid_t pid, struct target *out)
{
	const char *why = obstacle(pid);
	if (why)
		return error_new(TRAIL_ERROR_ARGUMENT, "can't attach to %d: %s", pid, why);
	AUTO_FREE char *words = malloc(COMMAND_BYTES_MAX);
	if (!words)
		return error_no_memory();
	size_t size = read_task_file(pid, "cmdline", words, COMMAND_BYTES_MAX);
	/* A server that sets its title pads it with NULs. */
	while (size && !words[size - 1])
		size--;
	if (!size || !words[0])
		size = (size_t)snprintf(words, COMMAND_BYTES_MAX, "%d", pid);

	char **command = calloc(size + 2, sizeof(*command));
	if (!command)
		return error_no_memory();
	for (size_t at = 0, count = 0; at < size; at += strlen(words + at) + 1)
		command[count++] = words + at;
	*out = (struct target){pid, effective_user(pid), command, TAKE(words)};
	return NULL;
}

void target_release(struct target *target)
{
	free(target->command);
	free(target->words);
}

static long yama_scope(void)
{
	char text[8] = "";
	AUTO_CLOSE int file = open("/proc/sys/kernel/yama/ptrace_scope", O_RDONLY | O_CLOEXEC);
	return read(file, text, sizeof(text) - 1) > 0 ? strtol(text, NULL, 10) : 0;
}

static const char *why_refused(const struct target *target)
{
	char path[64];
	struct stat status;
	snprintf(path, sizeof(path), "/proc/%d/mem", target->pid);
	if (yama_scope() == 3)
		return "the sysctl kernel.yama.ptrace_scope is 3, which forbids all attaching; "
		       "start "
		       "it under `backtrail record` instead";
	if (geteuid() != 0 && target->owner != geteuid())
		return "it belongs to another user; record as that user, or as root";
	if (geteuid() != 0 && stat(path, &status) == 0 && status.st_uid != geteuid())
		return "it is setuid, or has made itself non-dumpable; record as root, or start it "
		       "under `backtrail record`";
	if (geteuid() != 0 && yama_scope() > 0)
		return "the sysctl kernel.yama.ptrace_scope forbids it; set that to 0, record as "
		       "root, or start it under `backtrail record`";
	return "a container or a security policy forbids ptrace; allow CAP_SYS_PTRACE, or start it "
	       "under `backtrail record`";
}

struct trail_error *target_explain_refusal(const struct target *target, int error)
{
	long tracer = task_status_number(target->pid, "TracerPid");
	if (error == ESRCH)
		return error_new(TRAIL_ERROR_SYSTEM, "it has ended");
	if (tracer > 0 && tracer != getpid())
		return error_new(TRAIL_ERROR_SYSTEM,
				 "process %ld is tracing it already; detach that debugger first",
				 tracer);
	return error_new(TRAIL_ERROR_SYSTEM, "ptrace is not permitted: %s", why_refused(target));
}
