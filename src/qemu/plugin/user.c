#include "qemu/plugin/user.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char *qemu_plugin_path_to_binary(void);
void g_free(void *memory);

struct user_process user;
__thread struct user_thread user_thread;

static struct shared_log *log_of_argument(int argc, char **argv, const char *name)
{
	long number = plugin_argument(argc, argv, name);
	return number >= 0 && number < plugin.arena->log_count ? &plugin.arena->logs[number] : NULL;
}

/* The program is loaded by now. */
static void start_program(struct api_tb *first)
{
	const struct api_insn *insn = qemu_plugin_tb_get_insn(first, 0);
	user.guest_base = (uintptr_t)qemu_plugin_insn_haddr(insn) - qemu_plugin_insn_vaddr(insn);
	user.sees_registers = user_registers_find();

	char *path = qemu_plugin_path_to_binary();
	if (!realpath(path, user.program))
		snprintf(user.program, sizeof(user.program), "%s", path);
	const char *slash = strrchr(path, '/');
	snprintf(user_thread.name, sizeof(user_thread.name), "%s", slash ? slash + 1 : path);
	user_task_log_context();
	if (user_thread.log)
		log_event(user_thread.log,
			  &(struct trail_event){.kind = TRAIL_EVENT_EXEC, .text = path});
	g_free(path);
}

static void translate(api_id id, struct api_tb *tb)
{
	static bool has_started;
	(void)id;
	if (!has_started)
		start_program(tb);
	has_started = true;
	user_flow_instrument(tb);
	user_tracepoints_instrument(tb);
}

int user_install(const struct api_info *info, int argc, char **argv)
{
	struct shared_log *log = log_of_argument(argc, argv, "log");
	struct shared_log *code = log_of_argument(argc, argv, "code");
	user.guest = guest_named(info->target_name);
	user.settings = user_settings_of(plugin.arena);
	bool follows_exec = plugin_argument(argc, argv, "exec") > 0;
	if ((!log || !code) && !follows_exec)
		return -1;

	user_task_start(log);
	blocks_use_log(user_thread.log ? code : NULL);
	if (follows_exec && user_thread.log) {
		uint32_t number = log_number(code);
		log_record(log, USER_NEW_SPACE, &number, sizeof(number), NULL, 0);
	}
	if (!user.guest) {
		blocks_fail("this QEMU is for an instruction set that Backtrail does not know");
		return -1;
	}
	if (!user_flow_install() || !user_signals_install() || !user_tasks_install()) {
		blocks_fail("this QEMU does not use the C library as the tested ones do, so its "
			    "faults and signals can't be followed; install Debian 12's qemu-user");
		return -1;
	}
	if (user.settings->has_debugger && !follows_exec)
		user.settings->can_trace = user_tracepoints_install();
	user_calls_install();
	qemu_plugin_register_vcpu_tb_trans_cb(plugin.id, translate);
	return 0;
}
