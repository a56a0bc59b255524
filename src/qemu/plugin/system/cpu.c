#include "qemu/plugin/system/cpu.h"

#include <stdlib.h>
#include <string.h>

#include "base/little_endian.h"
#include "qemu/plugin/system/arch.h"

/* The smallest page of any guest. */
#define PAGE_BYTES_MIN 1024u

struct machine machine;

static _Thread_local struct cpu *current;

struct cpu *cpu_current(void)
{
	return current;
}

void cpu_make_current(struct cpu *cpu)
{
	current = cpu;
}

struct cpu_register cpu_find_register(const struct cpu *cpu, const char *name)
{
	const struct api_register_descriptor *all = (const void *)cpu->descriptors->data;
	for (unsigned i = 0; name && i < cpu->descriptors->length; i++) {
		if (strcmp(all[i].name, name) == 0)
			return (struct cpu_register){all[i].handle, true};
	}
	return (struct cpu_register){0};
}

/* One QEMU has several kinds of Arm CPU, so the registers decide. */
static const struct arch *choose_arch(const struct cpu *cpu)
{
	if (strcmp(machine.target, "x86_64") == 0)
		return &arch_x86_64;
	if (strcmp(machine.target, "riscv64") == 0)
		return &arch_riscv64;
	if (cpu_find_register(cpu, "x0").exists)
		return &arch_aarch64;
	return cpu_find_register(cpu, "xpsr").exists ? &arch_cortex_m : &arch_arm;
}

struct cpu *cpu_create(unsigned index)
{
	struct cpu *cpu = calloc(1, sizeof(*cpu));
	if (!cpu)
		return NULL;
	cpu->index = index;
	cpu->log = &plugin.arena->logs[index + 1];
	cpu->last = &placement_nowhere;
	cpu->thread = cpu->next_thread = &cpu->own_thread;
	cpu->completed_at_stop = cpu->hit_instruction = -1;
	cpu->descriptors = qemu_plugin_get_registers();
	cpu->bytes = g_byte_array_new();
	cpu->arch = choose_arch(cpu);
	for (unsigned i = 0; i < CPU_REGISTERS_MAX; i++)
		cpu->registers[i] = cpu_find_register(cpu, cpu->arch->registers[i]);
	pc_finder_start(&cpu->pc, cpu->arch->address_mask);
	return cpu;
}

void cpu_want_next_block(struct cpu *cpu)
{
	cpu->key = KEY_OF_NO_BLOCK;
	for (unsigned zone = 0; zone < ZONES; zone++)
		cpu->board->gates[zone] = 1;
}

const struct api_array *cpu_read_bytes(struct cpu *cpu, struct cpu_register which)
{
	cpu->bytes->length = 0;
	if (which.exists)
		qemu_plugin_read_register(which.handle, cpu->bytes);
	return cpu->bytes;
}

uint64_t cpu_read(struct cpu *cpu, unsigned which)
{
	const struct api_array *bytes = cpu_read_bytes(cpu, cpu->registers[which]);
	uint64_t value = 0;
	if (bytes->length >= sizeof(uint64_t))
		memcpy(&value, bytes->data, sizeof(uint64_t));
	else if (bytes->length >= sizeof(uint32_t))
		memcpy(&value, bytes->data, sizeof(uint32_t));
	little_endian_fields(&value, "8");
	return value;
}

bool cpu_read_memory(struct cpu *cpu, uint64_t address, void *to, size_t size)
{
	if (!qemu_plugin_read_memory_vaddr(address, cpu->bytes, size))
		return false;
	memcpy(to, cpu->bytes->data, size);
	return true;
}

size_t cpu_read_mapped(struct cpu *cpu, uint64_t address, void *to, size_t size)
{
	size_t done = 0;
	while (done < size) {
		size_t piece = PAGE_BYTES_MIN - (address + done) % PAGE_BYTES_MIN;
		piece = piece < size - done ? piece : size - done;
		if (!cpu_read_memory(cpu, address + done, (char *)to + done, piece))
			break;
		done += piece;
	}
	return done;
}
