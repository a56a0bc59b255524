#include "qemu/plugin/rerun.h"

#include <unistd.h>

static bool lists_accesses;

static void translate(api_id id, struct api_tb *tb)
{
	static bool has_started;
	(void)id;
	if (!has_started) {
		user.guest_base = *(uintptr_t *)rerun_need("guest_base");
		user_registers_find();
	}
	has_started = true;
	if (rerun_is_execute_target(qemu_plugin_tb_get_insn(tb, 0)) && !lists_accesses)
		return;
	if (lists_accesses)
		rerun_accesses_instrument(tb);
	else
		rerun_flow_instrument(tb);
}

int rerun_install(const struct api_info *info, int argc, char **argv)
{
	long harness = plugin_argument(argc, argv, "harness");
	rerun_link_open((int)plugin_argument(argc, argv, "rerun"));
	user.guest = guest_named(info->target_name);
	if (!user.guest || info->version.cur != 1)
		rerun_fail("it is not version 7.2");
	if (getpagesize() != RERUN_PAGE_BYTES)
		rerun_fail("this machine's pages are not of 4 kB");
	lists_accesses = harness > 0;
	if (lists_accesses)
		rerun_accesses_install((uint64_t)harness);
	else
		rerun_flow_install(argc, argv);
	qemu_plugin_register_vcpu_tb_trans_cb(plugin.id, translate);
	return 0;
}
