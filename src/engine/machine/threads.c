/* The guest's threads, which all run on the machine's one. */
#include <asm/prctl.h>
#include <string.h>
#include <sys/mman.h>

#include "engine/machine/machine.h"
#include "engine/runtime/fs_base.h"
#include "engine/runtime/guest_memory.h"
#include "engine/runtime/settings.h"
#include "engine/sys.h"
#include "engine/translator/observed.h"

#define LEGACY_COMPONENTS 3u
#define PROTECTION_KEYS 9

static struct machine_thread *threads;
static uint64_t current;

bool machine_make_threads(void)
{
	long area = runtime_map(MACHINE_THREADS_MAX * sizeof(*threads), PROT_READ | PROT_WRITE);
	threads = (struct machine_thread *)area;
	return !sys_failed(area);
}

static uint64_t features(void)
{
	return settings.processor.components ? settings.processor.components | LEGACY_COMPONENTS
					     : 0;
}

static uint64_t *place_of(struct context *context, unsigned reg)
{
	return reg == STATE_PC	      ? &context->pc
	       : reg == STATE_FLAGS   ? &context->flags
	       : reg == STATE_GS_BASE ? &context->gs_base
				      : &context->registers[reg];
}

static void save(struct context *context)
{
	uint64_t *registers = threads[current].registers;
	for (unsigned reg = 0; reg < STATE_REGISTER_COUNT; reg++) {
		if (reg != STATE_FS_BASE)
			registers[reg] = *place_of(context, reg);
	}
	registers[STATE_FS_BASE] = fs_base_read();
	guarded_save_vectors(threads[current].vectors, features());
}

static void set_register(struct context *context, unsigned reg, uint64_t value)
{
	if (reg == STATE_FS_BASE)
		SYS(arch_prctl, ARCH_SET_FS, value);
	else
		*place_of(context, reg) = value;
}

/* A new thread's first entries set all of its registers. */
bool machine_switch(struct thread *thread, uint64_t slot)
{
	if (slot >= MACHINE_THREADS_MAX)
		return false;
	save(&thread->context);
	current = slot;
	if (!threads[slot].registers[STATE_FLAGS])
		return true;
	for (unsigned reg = 0; reg < STATE_REGISTER_COUNT; reg++)
		set_register(&thread->context, reg, threads[slot].registers[reg]);
	return guarded_load_vectors(threads[slot].vectors, features()) == 0;
}

bool machine_get_thread(struct thread *thread, uint64_t slot, struct machine_thread *out)
{
	if (slot >= MACHINE_THREADS_MAX)
		return false;
	save(&thread->context);
	memcpy(out, &threads[slot], sizeof(*out));
	return true;
}

bool machine_set_registers(struct thread *thread, const uint64_t *fields)
{
	const uint64_t *value = fields + 1;
	for (unsigned reg = 0; reg < STATE_REGISTER_COUNT; reg++) {
		if (fields[0] >> reg & 1)
			set_register(&thread->context, reg, *value++);
	}
	return fields[0] >> STATE_REGISTER_COUNT == 0;
}

bool machine_set_vectors(uint64_t mask, const uint8_t *data, size_t size)
{
	static uint8_t area[XSAVE_BYTES] __attribute__((aligned(64)));
	const struct processor *processor = &settings.processor;
	for (unsigned i = 0; i < STATE_COMPONENTS; i++) {
		size_t part = mask >> i & 1 ? state_component_size(i) : 0;
		if (part > size)
			return false;
		if (i == 0 || (processor->components >> i & 1))
			memcpy(area + processor->offsets[i], data, part);
		data += part;
		size -= part;
	}
	/* The machine's memory has key 0, which must stay accessible. */
	area[processor->offsets[PROTECTION_KEYS]] &=
		processor->offsets[PROTECTION_KEYS] ? 0xfc : 0xff;
	*(uint64_t *)(area + XSAVE_HEADER_AT) = (mask | LEGACY_COMPONENTS) & features();
	return (mask & 1) && guarded_load_vectors(area, features()) == 0;
}

static size_t element_size(const uint8_t *code, const uint8_t *opcode)
{
	size_t size = 4;
	for (const uint8_t *prefix = code; prefix < opcode; prefix++)
		size = *prefix == 0x66 ? 2 : size;
	if (opcode > code && (opcode[-1] & 0xf8) == 0x48)
		size = 8;
	return *opcode & 1 ? size : 1;
}

/* Flags are left alone: the processor sets them only when the instruction ends. */
void machine_repeat_until(struct thread *thread, uint64_t count)
{
	uint64_t *registers = thread->context.registers;
	uint8_t code[INSN_BYTES_MAX] = {0};
	if (count >= registers[RCX])
		return;
	for (size_t size = sizeof(code); size && !guest_read(code, thread->context.pc, size);)
		size--;
	const uint8_t *opcode = insn_skip_prefixes(code, sizeof(code));
	uint8_t operation = *opcode & 0xfe;
	bool loads = operation == 0xa4 || operation == 0xa6 || operation == 0xac;
	bool stores = operation == 0xa4 || operation == 0xaa;
	if (opcode == code || operation < 0xa4 || operation > 0xae || operation == 0xa8)
		return;

	size_t size = element_size(code, opcode);
	uint64_t step = thread->context.flags & FLAG_DIRECTION ? -size : size;
	while (registers[RCX] > count) {
		/* Forwards and apart, a page's worth can go at once. */
		uint64_t buffer[PAGE_BYTES / sizeof(uint64_t)];
		uint64_t elements = registers[RCX] - count;
		uint64_t most =
			step == size && (!loads || registers[RDI] - registers[RSI] >= PAGE_BYTES) &&
					operation != 0xac
				? PAGE_BYTES / size
				: 1;
		elements = elements < most ? elements : most;
		for (size_t i = 0; !loads && i < elements * size; i++)
			((uint8_t *)buffer)[i] = (uint8_t)(registers[RAX] >> 8 * (i % size));
		if ((loads && !machine_read(buffer, registers[RSI], elements * size)) ||
		    (stores &&
		     machine_write(registers[RDI], buffer, elements * size) != MACHINE_OK))
			return;
		if (operation == 0xac) {
			registers[RAX] = size == 4 ? 0 : registers[RAX];
			memcpy(&registers[RAX], buffer, size);
		}
		registers[RSI] += loads ? elements * step : 0;
		registers[RDI] += operation != 0xac ? elements * step : 0;
		registers[RCX] -= elements;
	}
}
