#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "qemu/plugin/user.h"

#define ERROR_MAX 4095
#define RESULT_SIGRETURN (-513) /* QEMU's own: the registers were replaced */

/* The call that the thread is in. */
static __thread struct {
	enum user_role role;
	uint64_t arguments[6];
} call;

static uint64_t as_word(uint64_t value)
{
	return user.guest->word_bytes == 4 ? value & UINT32_MAX : value;
}

static struct user_call call_numbered(int64_t number)
{
	const struct user_guest *guest = &user.settings->guests[user.guest - guests];
	return number >= 0 && number < USER_CALLS_MAX ? guest->calls[number]
						      : (struct user_call){0};
}

static void prepare_clone(void)
{
	uint64_t flags = call.arguments[user.guest->isa == TRAIL_ISA_S390X];
	/* QEMU makes a plain fork of vfork. */
	user_task_prepare((flags & (CLONE_VM | CLONE_VFORK)) == CLONE_VM);
}

static void exec_at(const char *path)
{
	int folder = (int)call.arguments[0];
	char whole[2 * PATH_BYTES];
	if (*path == '/' || folder == AT_FDCWD) {
		user_exec(path, call.arguments[2], call.arguments[3]);
		return;
	}
	/* The descriptor may close on exec, so the new QEMU needs a path without it. */
	char resolved[PATH_BYTES];
	snprintf(whole, sizeof(whole), "/proc/self/fd/%d%s%s", folder, *path ? "/" : "", path);
	if (realpath(whole, resolved))
		user_exec(resolved, call.arguments[2], call.arguments[3]);
}

static void start_call(api_id id, unsigned cpu, int64_t number, uint64_t a, uint64_t b, uint64_t c,
		       uint64_t d, uint64_t e, uint64_t f, uint64_t g, uint64_t h)
{
	(void)id, (void)cpu, (void)g, (void)h;
	struct user_call known = call_numbered(number);
	struct trail_event event = {
		.kind = TRAIL_EVENT_SYSCALL,
		.syscall = {user.guest->isa,
			    (uint32_t)number,
			    {as_word(a), as_word(b), as_word(c), as_word(d), as_word(e),
			     as_word(f)}},
	};
	user_thread.in_call = true;
	call.role = known.role;
	memcpy(call.arguments, event.syscall.arguments, sizeof(call.arguments));

	char path[PATH_BYTES];
	*path = '\0';
	bool has_path =
		known.path_argument &&
		user_read_string(call.arguments[known.path_argument - 1], path, sizeof(path));
	event.text = path;
	if (user_thread.log) {
		user_await_arrival();
		if (!user.sees_registers)
			user_thread.after_call = user_certain_successor();
		user_complete_block();
		log_event(user_thread.log, &event);
	}
	if (call.role == ROLE_CLONE)
		prepare_clone();
	else if (call.role == ROLE_FORK)
		user_task_prepare(false);
	else if (call.role == ROLE_EXECVE && has_path)
		user_exec(path, call.arguments[1], call.arguments[2]);
	else if (call.role == ROLE_EXECVEAT && has_path)
		exec_at(path);
}

static void note_success(uint64_t result)
{
	uint64_t size = 0;
	switch (call.role) {
	case ROLE_MMAP:
		user_forget_regions(result, call.arguments[1]);
		break;
	case ROLE_OLD_MMAP:
		if (user_read_word(call.arguments[0] + user.guest->word_bytes, &size))
			user_forget_regions(result, size);
		break;
	case ROLE_MUNMAP:
		user_forget_regions(call.arguments[0], call.arguments[1]);
		break;
	case ROLE_MREMAP:
		user_forget_regions(call.arguments[0], call.arguments[1]);
		user_forget_regions(result, call.arguments[2]);
		break;
	case ROLE_SIGACTION:
		user_signals_note_action(call.arguments[0], call.arguments[1]);
		break;
	case ROLE_PRCTL:
		if (call.arguments[0] == PR_SET_NAME) {
			user_read_string(call.arguments[1], user_thread.name, USER_NAME_BYTES);
			user_task_log_context();
		}
		break;
	default:
		break;
	}
}

static void end_call(api_id id, unsigned cpu, int64_t number, int64_t result)
{
	(void)id, (void)cpu;
	bool has_failed = result < 0 && result >= -ERROR_MAX;
	bool is_child =
		(call.role == ROLE_CLONE || call.role == ROLE_FORK) && user_task_conclude(result);
	if (!has_failed) {
		result = (int64_t)as_word((uint64_t)result);
		note_success((uint64_t)result);
	}
	user_thread.in_call = false;
	if (!user_thread.log || is_child)
		return;
	if (result != RESULT_SIGRETURN)
		log_event(user_thread.log,
			  &(struct trail_event){.kind = TRAIL_EVENT_SYSCALL_RESULT,
						.syscall = {.isa = user.guest->isa,
							    .number = (uint32_t)number,
							    .result = result}});
	else if (call.role == ROLE_SIGRETURN)
		user_signals_note_return();
}

static void log_exit(bool of_process)
{
	if (!user_thread.log || !user_thread.in_call || call.role != ROLE_EXIT)
		return;
	log_event(user_thread.log,
		  &(struct trail_event){.kind = TRAIL_EVENT_EXIT,
					.exit = {of_process, (uint8_t)call.arguments[0], 0}});
	user_task_release(SHARED_LOG_ENDED);
}

static void end_thread(api_id id, unsigned cpu)
{
	(void)id, (void)cpu;
	log_exit(false);
	user_signals_end_thread();
	user_data_end_thread();
	user_registers_end_thread();
}

/* QEMU has stopped the other threads between blocks. */
static void end_process(api_id id, void *data)
{
	(void)id, (void)data;
	log_exit(true);
}

void user_calls_install(void)
{
	qemu_plugin_register_vcpu_syscall_cb(plugin.id, start_call);
	qemu_plugin_register_vcpu_syscall_ret_cb(plugin.id, end_call);
	qemu_plugin_register_vcpu_exit_cb(plugin.id, end_thread);
	qemu_plugin_register_atexit_cb(plugin.id, end_process, NULL);
}
