/* GDB's tracepoints, evaluated on the guest's own thread.
 *
 * QEMU 7.2 has its registers in order only between blocks. It translates one instruction at a time
 * on a page that has a breakpoint, so each tracepoint gets one at an odd address, which is never
 * reached. And it drops all translations after each stop for GDB, which is when we hear of changes.
 */
#include <dlfcn.h>
#include <string.h>
#include <sys/shm.h>

#include "agent/collect.h"
#include "qemu/plugin/user.h"

#define BREAKPOINT_OF_CPU 0x20 /* as against GDB's, which its stub removes */

void qemu_plugin_vcpu_for_each(api_id id, void (*callback)(api_id, unsigned cpu));

static struct {
	void *(*cpu_numbered)(int number);
	int (*insert_breakpoint)(void *cpu, uint64_t address, int flags, void **out);
	void (*remove_breakpoints)(void *cpu, int flags);
	int *singlestep;
} qemu;

/* These change only while no guest thread runs. */
static struct {
	struct user_tracing settings;
	struct agent_experiment *experiment; /* NULL if there is none */
	uint64_t addresses[AGENT_TRACEPOINTS_MAX];
	uint32_t count;
	bool has_steps;
	uint32_t registers_size;
	int singlestep_before;
	bool has_left; /* this is a child, which GDB does not follow */
} tracing;

static __thread struct agent_stepping stepping;
static __thread uint32_t serial_seen;

bool user_tracepoints_install(void)
{
	qemu.cpu_numbered = dlsym(RTLD_DEFAULT, "qemu_get_cpu");
	qemu.insert_breakpoint = dlsym(RTLD_DEFAULT, "cpu_breakpoint_insert");
	qemu.remove_breakpoints = dlsym(RTLD_DEFAULT, "cpu_breakpoint_remove_all");
	qemu.singlestep = dlsym(RTLD_DEFAULT, "singlestep");
	tracing.has_left = plugin.api_version != 1 || !qemu.cpu_numbered ||
			   !qemu.insert_breakpoint || !qemu.remove_breakpoints || !qemu.singlestep;
	tracing.singlestep_before = tracing.has_left ? 0 : *qemu.singlestep;
	return !tracing.has_left;
}

/* x86 code can be at an odd address, and steps can lead to any page. */
static bool splits_all_code(void)
{
	enum trail_isa isa = user.guest->isa;
	return tracing.has_steps ||
	       (tracing.count && (isa == TRAIL_ISA_X86_64 || isa == TRAIL_ISA_X86_32));
}

static void split_pages(api_id id, unsigned number)
{
	(void)id;
	void *cpu = qemu.cpu_numbered((int)number);
	if (!cpu)
		return;
	qemu.remove_breakpoints(cpu, BREAKPOINT_OF_CPU);
	for (uint32_t i = 0; i < tracing.count && !splits_all_code(); i++)
		qemu.insert_breakpoint(cpu, tracing.addresses[i] | 1, BREAKPOINT_OF_CPU, NULL);
}

static void attach_experiment(const struct user_tracing *settings)
{
	if (tracing.experiment)
		shmdt(tracing.experiment);
	void *memory = shmat(settings->experiment_id, NULL, 0);
	tracing.experiment = (intptr_t)memory == -1 ? NULL : memory;
	tracing.settings = *settings;
	tracing.registers_size = 0;
	for (size_t i = 0; i < USER_REGISTERS_MAX; i++)
		tracing.registers_size += settings->register_sizes[i];
}

void user_tracepoints_follow_settings(void)
{
	if (!qemu.singlestep || tracing.has_left)
		return;
	if (SHARED_LOAD(user.settings->tracing.serial) != tracing.settings.serial)
		attach_experiment(&user.settings->tracing);
	const struct agent_experiment *experiment = tracing.experiment;
	tracing.count = experiment && agent_experiment_running(experiment)
				? agent_tracepoint_count(experiment)
				: 0;
	tracing.has_steps = false;
	for (uint32_t i = 0; i < tracing.count; i++) {
		tracing.addresses[i] = experiment->tracepoints[i].address;
		tracing.has_steps |= experiment->tracepoints[i].step_count > 0;
	}
	*qemu.singlestep = tracing.singlestep_before || splits_all_code();
	qemu_plugin_vcpu_for_each(plugin.id, split_pages);
}

void user_tracepoints_leave(void)
{
	tracing.has_left = true;
	tracing.experiment = NULL;
	tracing.count = tracing.has_steps = 0;
	if (qemu.singlestep)
		*qemu.singlestep = tracing.singlestep_before;
}

/* The program counter is not kept current. */
static void copy_register(uint64_t pc, unsigned number, uint8_t *to)
{
	size_t size = tracing.settings.register_sizes[number];
	if (number == tracing.settings.pc_register) {
		for (size_t i = 0; i < size; i++)
			to[user.guest->is_big_endian ? size - 1 - i : i] = (uint8_t)(pc >> 8 * i);
		return;
	}
	const struct api_array *bytes = user_read_stub_register((int)number);
	memset(to, 0, size);
	memcpy(to, bytes->data, bytes->length < size ? bytes->length : size);
}

static bool read_register(void *pc, unsigned number, uint64_t *value)
{
	uint8_t bytes[UINT8_MAX];
	size_t size = number < USER_REGISTERS_MAX ? tracing.settings.register_sizes[number] : 0;
	if (!size)
		return false;
	copy_register((uintptr_t)pc, number, bytes);
	*value = guest_number(user.guest, bytes, size < sizeof(*value) ? size : sizeof(*value));
	return true;
}

static void save_registers(void *pc, void *to)
{
	uint8_t *at = to;
	for (unsigned number = 0; at < (uint8_t *)to + tracing.registers_size; number++) {
		if (tracing.settings.register_sizes[number])
			copy_register((uintptr_t)pc, number, at);
		at += tracing.settings.register_sizes[number];
	}
}

static size_t read_memory(void *pc, uint64_t address, void *to, size_t size)
{
	(void)pc;
	return user_read(address, to, size);
}

static void collect(void *pc, bool may_hit)
{
	if (!tracing.experiment || !agent_experiment_running(tracing.experiment))
		return;
	if (serial_seen != tracing.settings.serial)
		stepping.count = 0;
	serial_seen = tracing.settings.serial;
	struct agent_machine machine = {
		.context = pc,
		.big_endian = user.guest->is_big_endian,
		.narrow_addresses = user.guest->word_bytes == 4,
		.read_register = read_register,
		.read_memory = read_memory,
		.save_registers = save_registers,
		.registers_size = tracing.registers_size,
		.microseconds = plugin_agent_microseconds,
		.yield = plugin_agent_yield,
	};
	struct agent_place place = {.pc = (uintptr_t)pc};
	if (stepping.count)
		agent_step(tracing.experiment, &machine, &place, &stepping);
	if (may_hit)
		agent_hit(tracing.experiment, &machine, &place, &stepping);
}

static void on_tracepoint(unsigned cpu, void *pc)
{
	(void)cpu;
	collect(pc, true);
}

static void on_step(unsigned cpu, void *pc)
{
	(void)cpu;
	if (stepping.count)
		collect(pc, false);
}

void user_tracepoints_instrument(struct api_tb *tb)
{
	uint64_t pc = qemu_plugin_tb_vaddr(tb);
	api_exec_callback *callback = tracing.has_steps ? on_step : NULL;
	for (uint32_t i = 0; i < tracing.count; i++)
		callback = tracing.addresses[i] == pc ? on_tracepoint : callback;
	if (callback)
		qemu_plugin_register_vcpu_tb_exec_cb(tb, callback, API_READS_REGISTERS, (void *)pc);
}
