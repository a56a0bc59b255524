/* Lists what a benchmark's region fetches, loads and stores. */
#include "qemu/plugin/rerun.h"

#define SIZE_SHIFT 56

static uint64_t harness_start;
static bool is_in_region;

static void note_fetch(unsigned cpu, void *data)
{
	(void)cpu;
	is_in_region = true;
	rerun_send(RERUN_FETCH, (uintptr_t)data & ~(UINT64_MAX << SIZE_SHIFT),
		   (uintptr_t)data >> SIZE_SHIFT, NULL, 0);
}

static void note_access(unsigned cpu, uint32_t kind, uint64_t address, void *data)
{
	(void)cpu, (void)data;
	if (is_in_region)
		rerun_send(qemu_plugin_mem_is_store(kind) ? RERUN_STORE : RERUN_LOAD, address,
			   (uint64_t)1 << qemu_plugin_mem_size_shift(kind), NULL, 0);
}

static void enter_harness(unsigned cpu, void *data)
{
	(void)cpu, (void)data;
	if (is_in_region)
		rerun_send(RERUN_TRAPPED, 0, 0, NULL, 0);
	is_in_region = false;
}

void rerun_accesses_instrument(struct api_tb *tb)
{
	if (qemu_plugin_tb_vaddr(tb) - harness_start < RERUN_HARNESS_BYTES) {
		qemu_plugin_register_vcpu_tb_exec_cb(tb, enter_harness, API_NO_REGISTERS, NULL);
		return;
	}
	for (size_t i = 0; i < qemu_plugin_tb_n_insns(tb); i++) {
		struct api_insn *insn = qemu_plugin_tb_get_insn(tb, i);
		uint64_t data = qemu_plugin_insn_vaddr(insn) | qemu_plugin_insn_size(insn)
								       << SIZE_SHIFT;
		if (!rerun_is_execute_target(insn))
			qemu_plugin_register_vcpu_insn_exec_cb(insn, note_fetch, API_NO_REGISTERS,
							       (void *)data);
		qemu_plugin_register_vcpu_mem_cb(insn, note_access, API_NO_REGISTERS,
						 API_LOADS_AND_STORES, NULL);
	}
}

static void end_process(api_id id, void *data)
{
	(void)id, (void)data;
	rerun_flush();
}

void rerun_accesses_install(uint64_t harness)
{
	harness_start = harness;
	qemu_plugin_register_atexit_cb(plugin.id, end_process, NULL);
}
