#include "qemu/plugin/system/tracepoints.h"

#include <sys/shm.h>

#include "base/little_endian.h"
#include "qemu/plugin/system/renewal.h"
#include "trail/lock.h"

/* A callback's data: the instruction's number in its block, and its offset. */
#define SITE(instruction, offset) ((void *)((uintptr_t)(instruction) << 16 | (offset)))

/* A translation runs at many addresses, which have only their offset in the page in common. */
struct hooks {
	bool at_offset[VM_PAGE_BYTES];
	bool has_steps;
};

static struct {
	pthread_mutex_t lock;
	uint32_t settings_seen;
	uint32_t serial;
	struct agent_experiment *experiment; /* NULL if there is none */
	int attached_id;
	bool has_hooks;
	struct hooks hooks;
} tracing = {.lock = PTHREAD_MUTEX_INITIALIZER, .attached_id = -1};

struct hit {
	struct cpu *cpu;
	uint64_t pc;
};

/* Every CPU takes up new settings before its next block, so none still uses the old segment. */
static void attach_experiment(const struct vm_settings *settings)
{
	tracing.serial = settings->experiment_serial;
	if (settings->experiment_id == tracing.attached_id)
		return;
	struct agent_experiment *old = tracing.experiment;
	void *memory = settings->experiment_id < 0 ? NULL : shmat(settings->experiment_id, NULL, 0);
	tracing.experiment = (intptr_t)memory == -1 ? NULL : memory;
	tracing.attached_id = settings->experiment_id;
	if (old)
		shmdt(old);
}

void tracepoints_follow_settings(void)
{
	const struct vm_settings *settings = machine.settings;
	if (SHARED_LOAD(settings->generation) == SHARED_LOAD(tracing.settings_seen))
		return;
	HOLD_LOCK(&tracing.lock);
	attach_experiment(settings);
	const struct agent_experiment *experiment = tracing.experiment;
	uint32_t count = experiment && agent_experiment_running(experiment)
				 ? agent_tracepoint_count(experiment)
				 : 0;
	struct hooks hooks = {0};
	for (uint32_t i = 0; i < count; i++) {
		hooks.at_offset[experiment->tracepoints[i].address % VM_PAGE_BYTES] = true;
		hooks.has_steps |= experiment->tracepoints[i].step_count > 0;
	}
	/* Hooks that are left over cost less than translating again. */
	bool is_covered = tracing.hooks.has_steps >= hooks.has_steps;
	for (size_t i = 0; i < VM_PAGE_BYTES; i++)
		is_covered &= tracing.hooks.at_offset[i] >= hooks.at_offset[i];
	if (!is_covered) {
		tracing.hooks = hooks;
		tracing.has_hooks = true;
		renewal_request();
	}
	SHARED_STORE(tracing.settings_seen, settings->generation);
}

/* QEMU keeps the program counter current only between blocks. */
static void copy_register(const struct hit *hit, uint32_t index, void *to, size_t size)
{
	struct cpu *cpu = hit->cpu;
	struct cpu_register which = cpu->collected[index];
	uint64_t pc = hit->pc;
	little_endian_fields(&pc, "8");
	const void *from = &pc;
	size_t known = sizeof(pc);
	if (!which.exists || which.handle != cpu->registers[0].handle) {
		const struct api_array *bytes = cpu_read_bytes(cpu, which);
		from = bytes->data;
		known = bytes->length;
	}
	if (known < size)
		memset(to, 0, size);
	if (known)
		memcpy(to, from, known < size ? known : size);
}

static bool read_register(void *context, unsigned number, uint64_t *value)
{
	const struct hit *hit = context;
	const struct vm_settings *settings = machine.settings;
	for (uint32_t i = 0; i < settings->register_count; i++) {
		if (settings->registers[i].number == number) {
			copy_register(hit, i, value, sizeof(*value));
			little_endian_fields(value, "8");
			return hit->cpu->collected[i].exists;
		}
	}
	return false;
}

static void save_registers(void *context, void *to)
{
	const struct vm_settings *settings = machine.settings;
	char *at = to;
	for (uint32_t i = 0; i < settings->register_count; i++) {
		copy_register(context, i, at, settings->registers[i].size);
		at += settings->registers[i].size;
	}
}

static size_t read_memory(void *context, uint64_t address, void *to, size_t size)
{
	return cpu_read_mapped(((struct hit *)context)->cpu, address, to, size);
}

static void join_experiment(struct cpu *cpu)
{
	const struct vm_settings *settings = machine.settings;
	if (cpu->thread->experiment_serial != tracing.serial) {
		cpu->thread->experiment_serial = tracing.serial;
		cpu->thread->stepping.count = 0;
	}
	if (cpu->experiment_seen == tracing.serial)
		return;
	cpu->experiment_seen = tracing.serial;
	cpu->collected_bytes = 0;
	for (uint32_t i = 0; i < settings->register_count; i++) {
		cpu->collected[i] = cpu_find_register(cpu, settings->registers[i].name);
		cpu->collected_bytes += settings->registers[i].size;
	}
}

static void collect(struct cpu *cpu, uintptr_t site, bool may_hit)
{
	struct agent_experiment *experiment = tracing.experiment;
	if (cpu->last == &placement_nowhere)
		return;
	if (!experiment || !agent_experiment_running(experiment)) {
		cpu->board->steps = 0;
		return;
	}
	struct hit hit = {cpu, cpu->last->address + (site & UINT16_MAX)};
	struct thread *thread = cpu->thread;
	uint64_t *retried = &thread->retried[cpu->last->mode.level > 0];
	cpu->hit_instruction = (int)(site >> 16);
	cpu->key = KEY_OF_NO_BLOCK;
	if (*retried == hit.pc) {
		*retried = 0;
		return;
	}

	join_experiment(cpu);
	struct agent_machine target = {
		.context = &hit,
		.narrow_addresses = cpu->pc.mask == UINT32_MAX,
		.read_register = read_register,
		.read_memory = read_memory,
		.save_registers = save_registers,
		.registers_size = cpu->collected_bytes,
		.microseconds = plugin_agent_microseconds,
		.yield = plugin_agent_yield,
	};
	struct agent_place place = {hit.pc, cpu->index + 1, cpu->instructions + (site >> 16) + 1};
	if (thread->stepping.count)
		agent_step(experiment, &target, &place, &thread->stepping);
	if (may_hit)
		agent_hit(experiment, &target, &place, &thread->stepping);
	cpu->board->steps = thread->stepping.count;
}

static void on_hook(unsigned index, void *site)
{
	collect(machine.cpus[index], (uintptr_t)site, true);
}

static void on_step(unsigned index, void *site)
{
	collect(machine.cpus[index], (uintptr_t)site, false);
}

void tracepoints_instrument(struct api_tb *tb, const struct translation *translation)
{
	const struct placement *first = &translation->first;
	uintptr_t offset = 0;
	for (unsigned i = 0; tracing.has_hooks && i < first->count;
	     offset += translation->data[i++]) {
		if (tracing.hooks.at_offset[(first->address + offset) % VM_PAGE_BYTES])
			qemu_plugin_register_vcpu_insn_exec_cb(qemu_plugin_tb_get_insn(tb, i),
							       on_hook, API_READS_REGISTERS,
							       SITE(i, offset));
		else if (tracing.hooks.has_steps)
			qemu_plugin_register_vcpu_insn_exec_cond_cb(
				qemu_plugin_tb_get_insn(tb, i), on_step, API_READS_REGISTERS,
				API_IF_NOT_EQUAL, board_slot(offsetof(struct board, steps)), 0,
				SITE(i, offset));
	}
}

void tracepoints_note_retry(struct cpu *cpu, unsigned instruction)
{
	cpu->thread->retried[cpu->last->mode.level > 0] =
		placement_address_of(cpu->last, instruction);
}
