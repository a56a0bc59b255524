/* The plugin's half for whole machines: its callbacks, and what it adds to translated code. */
#include <signal.h>
#include <stdio.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/array.h"
#include "qemu/plugin/system/arch.h"
#include "qemu/plugin/system/flow.h"
#include "qemu/plugin/system/panic.h"
#include "qemu/plugin/system/renewal.h"
#include "qemu/plugin/system/scope.h"
#include "qemu/plugin/system/tracepoints.h"

#define HOUR_MICROSECONDS 3600000000

/* An instruction that writes the register with the current task. */
struct task_site {
	uint8_t source;
	bool leads_to_user; /* so a program chooses the value, even if it looks like a task */
	uint64_t lowest_task;
};

static void on_task_write(unsigned index, void *data)
{
	struct cpu *cpu = machine.cpus[index];
	struct task_site *site = data;
	uint64_t value = site->leads_to_user ? 0 : cpu_read(cpu, site->source);
	/* A zero is written once at boot, by code that later writes tasks. */
	site->leads_to_user |= value && value < site->lowest_task;
	threads_note_task(cpu, value >= site->lowest_task ? value : cpu->task);
}

static void on_space_write(unsigned index, void *data)
{
	(void)data;
	machine.cpus[index]->space_is_stale = true;
	cpu_want_next_block(machine.cpus[index]);
}

static void hook_switches(struct cpu *cpu, struct api_tb *tb, const struct translation *translation)
{
	const struct placement *first = &translation->first;
	const uint8_t *bytes = translation->data + first->count;
	uint64_t lowest_task =
		cpu->pc.mask == UINT32_MAX ? first->address & 0xc0000000u : UINT64_C(1) << 63;
	for (unsigned i = 0; i < first->count; bytes += translation->data[i++]) {
		unsigned source = 0;
		enum switch_kind kind = cpu->arch->classify_switch(first->mode, bytes,
								   translation->data[i], &source);
		struct task_site *site = kind == SWITCH_TASK && lowest_task
						 ? translations_allocate(sizeof(*site))
						 : NULL;
		if (site) {
			*site = (struct task_site){(uint8_t)source, .lowest_task = lowest_task};
			qemu_plugin_register_vcpu_insn_exec_cb(qemu_plugin_tb_get_insn(tb, i),
							       on_task_write, API_READS_REGISTERS,
							       site);
		} else if (kind == SWITCH_SPACE) {
			qemu_plugin_register_vcpu_insn_exec_cb(qemu_plugin_tb_get_insn(tb, i),
							       on_space_write, API_NO_REGISTERS,
							       NULL);
		}
	}
}

static void study_kernel_code(struct cpu *cpu, struct api_tb *tb, struct translation *translation)
{
	uint64_t address = translation->first.address;
	uint64_t known = SHARED_LOAD(machine.kernel_anchor);
	uint64_t anchor = cpu->arch->find_anchor ? cpu->arch->find_anchor(cpu, address, known) : 0;
	if (anchor != known) {
		SHARED_STORE(machine.kernel_anchor, anchor);
		/* The search could read a device, unless this is Linux. */
		if (anchor && (machine.settings->awaits_panic || machine.settings->knows_panic))
			panic_expect(cpu, address);
	}
	if (cpu->arch->classify_switch)
		hook_switches(cpu, tb, translation);
	panic_note_translation(cpu, translation);
}

static void study_user_code(struct api_tb *tb, struct translation *translation)
{
	struct vm_settings *settings = machine.settings;
	if (SHARED_LOAD(settings->tasks) == VM_TASKS_SOUGHT)
		SHARED_STORE(settings->tasks, VM_TASKS_MISSED);
	if (!settings->hashes_pages || !translation->first.count)
		return;
	const char *host = qemu_plugin_insn_haddr(qemu_plugin_tb_get_insn(tb, 0));
	size_t offset = translation->first.address % VM_PAGE_BYTES;
	if (host && (uintptr_t)host % VM_PAGE_BYTES == offset)
		translation->page_hash = XXH3_64bits(host - offset, VM_PAGE_BYTES);
}

static void hook_accesses(struct api_tb *tb, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct api_insn *insn = qemu_plugin_tb_get_insn(tb, i);
		uintptr_t low_bits = qemu_plugin_insn_vaddr(insn) % VM_PAGE_BYTES;
		qemu_plugin_register_vcpu_mem_cb(insn, flow_log_access, API_NO_REGISTERS,
						 API_LOADS_AND_STORES, (void *)low_bits);
	}
}

/* With every gate shut, no CPU would look at the settings. They are stopped whenever those change.
 */
static void *await_settings(void *unused)
{
	struct vm_settings *settings = machine.settings;
	for (uint32_t known = 1;;) {
		uint32_t seen = bell_read(&settings->changed);
		if (SHARED_LOAD(settings->generation) == known) {
			bell_wait(&settings->changed, seen, HOUR_MICROSECONDS);
			continue;
		}
		known = SHARED_LOAD(settings->generation);
		FOR_EACH_CPU(cpu)
		cpu_want_next_block(cpu);
		SHARED_STORE(settings->noticed_generation, known);
		bell_ring(&settings->noticed);
	}
	return unused;
}

/* QEMU's signals are for its own threads. */
static bool start_awaiting_settings(void)
{
	sigset_t all, before;
	pthread_t thread;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	int failure = pthread_create(&thread, NULL, await_settings, NULL);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return !failure;
}

static struct translation *describe(struct cpu *cpu, const struct api_tb *tb)
{
	struct mode mode = cpu->arch->read_mode(cpu, qemu_plugin_tb_vaddr(tb));
	struct translation *translation = translation_create(tb, mode, cpu->arch->address_mask);
	/* Having turned long mode on, an x86 still runs 32-bit code up to a far jump. */
	if (translation && mode.isa == TRAIL_ISA_X86_64 && !translation->is_decoded &&
	    cpu->zone == ZONE_UNTRACED_KERNEL) {
		mode.isa = TRAIL_ISA_UNKNOWN;
		return translation_create(tb, mode, cpu->arch->address_mask);
	}
	return translation;
}

static bool may_be_recorded(const struct placement *block)
{
	const struct vm_settings *settings = machine.settings;
	return settings->may_change ||
	       scope_kind_includes(settings->scope.kind, zone_of(block->mode));
}

static void hook_block(struct api_tb *tb, struct translation *translation)
{
	const struct vm_settings *settings = machine.settings;
	const struct placement *first = &translation->first;
	api_exec_callback *enter =
		translation->address_mask == UINT32_MAX ? flow_enter_block_32 : flow_enter_block_64;
	size_t gate = offsetof(struct board, gates) + zone_of(first->mode) * sizeof(uint64_t);
	if (!settings->may_change && settings->scope.kind == VM_SCOPE_ALL && first->mode.isa)
		qemu_plugin_register_vcpu_tb_exec_cb(tb, enter, API_READS_REGISTERS, translation);
	else
		qemu_plugin_register_vcpu_tb_exec_cond_cb(tb, enter, API_READS_REGISTERS,
							  API_IF_NOT_EQUAL, board_slot(gate), 0,
							  translation);
	if (!first->lacks_marker && may_be_recorded(first))
		qemu_plugin_register_vcpu_insn_exec_inline_per_vcpu(
			qemu_plugin_tb_get_insn(tb, first->count - 1u), API_STORE,
			board_slot(offsetof(struct board, finished)), 1);
}

static void on_translation(api_id id, struct api_tb *tb)
{
	(void)id;
	struct cpu *cpu = cpu_current();
	if (!cpu)
		return;
	if (!machine.settings->has_run)
		SHARED_STORE(machine.settings->has_run, true);
	tracepoints_follow_settings();
	struct translation *translation = describe(cpu, tb);
	if (!translation)
		return;
	const struct placement *first = &translation->first;
	hook_block(tb, translation);
	if (first->mode.level)
		study_kernel_code(cpu, tb, translation);
	else
		study_user_code(tb, translation);
	tracepoints_instrument(tb, translation);
	if (machine.settings->logs_data && may_be_recorded(first))
		hook_accesses(tb, first->count);
}

static void on_cpu_start(api_id id, unsigned index)
{
	(void)id;
	if (!machine.cpus[index]) {
		struct cpu *cpu = cpu_create(index);
		if (!cpu) {
			blocks_fail("QEMU is out of memory");
			abort();
		}
		log_event(cpu->log, &(struct trail_event){.kind = TRAIL_EVENT_START,
							  .start.origin = TRAIL_ORIGIN_LAUNCH});
		log_event(cpu->log, &(struct trail_event){.kind = TRAIL_EVENT_CONTEXT,
							  .context.cpu = index + 1});
		SHARED_STORE(cpu->log->state, SHARED_LOG_STARTED);
		cpu->board = qemu_plugin_scoreboard_find(machine.scoreboard, index);
		cpu_want_next_block(cpu);
		machine.shares_thread |= cpu_current() != NULL;
		SHARED_STORE(machine.cpus[index], cpu);
	}
	/* QEMU moves the scoreboard when it grows. */
	FOR_EACH_CPU(cpu)
	cpu->board = qemu_plugin_scoreboard_find(machine.scoreboard, cpu->index);
	cpu_make_current(machine.cpus[index]);
}

static void on_idle(api_id id, unsigned index)
{
	(void)id;
	struct cpu *cpu = machine.cpus[index];
	if (cpu) {
		flow_pause(cpu);
		log_settle(cpu->log);
	}
}

static void on_resume(api_id id, unsigned index)
{
	(void)id;
	(void)index;
	tracepoints_follow_settings();
}

static void on_end(api_id id, void *data)
{
	(void)id;
	(void)data;
	FOR_EACH_CPU(cpu)
	flow_pause(cpu);
}

static void register_callbacks(api_id id)
{
	qemu_plugin_register_vcpu_init_cb(id, on_cpu_start);
	qemu_plugin_register_vcpu_idle_cb(id, on_idle);
	qemu_plugin_register_vcpu_resume_cb(id, on_resume);
	qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
	qemu_plugin_register_flush_cb(id, renewal_finish);
	qemu_plugin_register_atexit_cb(id, on_end, NULL);
}

static bool is_supported(const struct api_info *info, char *refusal, size_t room)
{
	static const char *const targets[] = {"arm", "aarch64", "riscv64", "x86_64"};
	for (size_t i = 0; i < ARRAY_LENGTH(targets); i++) {
		if (strcmp(info->target_name, targets[i]) == 0)
			machine.target = targets[i];
	}
	if (!machine.target)
		snprintf(refusal, room, "it emulates %s, which can't be traced", info->target_name);
	else if (plugin.api_version < API_VERSION_FOR_MACHINES)
		snprintf(refusal, room, "its plugins can't read registers; use QEMU 10");
	else if (info->system.max_vcpus > VM_CPUS_MAX)
		snprintf(refusal, room, "at most %d CPUs can be traced", VM_CPUS_MAX);
	return !*refusal;
}

int system_install(const struct api_info *info, int argc, char **argv)
{
	(void)argc;
	(void)argv;
	machine.settings = vm_settings_of(plugin.arena);
	if (!is_supported(info, machine.settings->refusal, sizeof(machine.settings->refusal)))
		return -1;
	machine.settings->cpu_count = (uint32_t)info->system.max_vcpus;
	machine.scoreboard = qemu_plugin_scoreboard_new(sizeof(struct board));
	blocks_use_log(&plugin.arena->logs[0]);
	renewal_start(register_callbacks);
	register_callbacks(plugin.id);
	return machine.settings->may_change && !start_awaiting_settings() ? -1 : 0;
}
