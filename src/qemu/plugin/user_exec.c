/* QEMU hands an exec to the kernel, which either refuses a program of another ISA or runs it with
 * no plugin. So we start the next QEMU ourselves. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "qemu/plugin/user.h"

#define ARGUMENT_BYTES_MAX (128 << 10) /* the kernel's limit */
#define LIBC_CANCEL_SIGNAL 32

static void free_list(char ***list)
{
	for (char **item = *list; item && *item; item++)
		free(*item);
	free(*list);
}

#define AUTO_LIST __attribute__((cleanup(free_list)))

/* NULL if it is unreadable. */
static char **read_list(uint64_t address)
{
	AUTO_FREE char *text = malloc(ARGUMENT_BYTES_MAX);
	AUTO_LIST char **list = NULL;
	size_t capacity = 0;
	for (size_t count = 0; text && ARRAY_RESERVE(list, capacity, count + 2); count++) {
		uint64_t item = 0;
		list[count] = list[count + 1] = NULL;
		if (address && !user_read_word(address + count * user.guest->word_bytes, &item))
			break;
		if (!item)
			return TAKE(list);
		if (!user_read_string(item, text, ARGUMENT_BYTES_MAX) ||
		    !(list[count] = strdup(text)))
			break;
	}
	return NULL;
}

/* What this machine runs itself stays out of QEMU, unless the whole recording is of such. */
static const char *qemu_for(const struct guest *guest)
{
	const char *qemu = user.settings->guests[guest - guests].qemu;
	return *qemu && (guest->isa != TRAIL_ISA_X86_64 || guest == user.guest) ? qemu : NULL;
}

static void start_qemu(const struct guest_program *program, char **arguments, char **environment,
		       uint64_t mask)
{
	struct shared_log *log = user_thread.log;
	struct shared_log *code = log ? log_claim() : NULL;
	char option[sizeof(user.settings->plugin_option) + 100];
	snprintf(option, sizeof(option), "%s,exec=1,mask=%" PRId64 ",log=%ld,code=%ld",
		 user.settings->plugin_option, (int64_t)mask, code ? (long)log_number(log) : -1,
		 code ? (long)log_number(code) : -1);
	AUTO_FREE const char **command = guest_program_command(
		program, qemu_for(program->guest), (const char *[]){"-plugin", option, NULL},
		(const char *const *)arguments);
	if (code)
		user_task_release(SHARED_LOG_CLAIMED);
	if (command)
		execve(command[0], (char *const *)command, environment);
	if (code) {
		SHARED_STORE(code->state, SHARED_LOG_FREE);
		user_task_start(log);
	}
}

static bool names_itself(const char *path)
{
	char by_number[32];
	snprintf(by_number, sizeof(by_number), "/proc/%d/exe", getpid());
	return strcmp(path, "/proc/self/exe") == 0 || strcmp(path, by_number) == 0;
}

void user_exec(const char *path, uint64_t arguments, uint64_t environment)
{
	AUTO_FREE struct guest_program *program = malloc(sizeof(*program));
	if (!program || !guest_program_examine(names_itself(path) ? user.program : path, program) ||
	    !qemu_for(program->guest) ||
	    !guest_program_find_sysroot(program, user.settings->sysroot))
		return;
	AUTO_LIST char **argument_list = read_list(arguments);
	AUTO_LIST char **environment_list = read_list(environment);
	if (!argument_list || !environment_list)
		return;

	uint64_t all = UINT64_MAX, mask = 0;
	SYS(rt_sigprocmask, SIG_SETMASK, &all, &mask, sizeof(mask));
	/* Only on catching a signal does QEMU block even this one. It will then start the call
	 * over, after the guest's handler. */
	if (!(mask >> (LIBC_CANCEL_SIGNAL - 1) & 1))
		start_qemu(program, argument_list, environment_list, mask);
	SYS(rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof(mask));
}
