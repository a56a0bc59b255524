/* Logging what an instruction did, where replay could not repeat it. */
#include <asm/prctl.h>
#include <string.h>

#include "engine/runtime/guest_memory.h"
#include "engine/runtime/regions.h"
#include "engine/runtime/settings.h"
#include "engine/runtime/zydis_link.h"
#include "engine/state/state.h"
#include "engine/sys.h"
#include "engine/translator/observed.h"
#include "isa/xsave_area.h"

#define X87_ENVIRONMENT_BYTES 28
#define FXSAVE_BYTES 464

static uint64_t register_or_zero(const struct context *context, uint8_t reg)
{
	return reg == NO_REG ? 0 : context->registers[reg];
}

uint64_t state_operand_address(const struct context *context, const uint8_t *code, uint8_t length)
{
	struct insn insn;
	struct operands operands;
	space_lock();
	zydis_enter();
	decode_insn(code, length, &insn);
	decode_operands(&insn, &operands);
	zydis_leave();
	space_unlock();

	uint64_t address = (insn.rip_relative ? context->pc : 0) +
			   register_or_zero(context, operands.base) +
			   register_or_zero(context, operands.index) * operands.scale +
			   (uint64_t)(int64_t)operands.displacement;
	uint64_t segment = insn.through_gs ? context->gs_base : 0;
	if (insn.through_fs)
		SYS(arch_prctl, ARCH_GET_FS, &segment);
	return segment + (insn.short_address ? (uint32_t)address : address);
}

/* The runtime's own, since it is told of the processor. */
uint64_t xsave_area_size(uint64_t wanted, enum xsave_form form)
{
	const struct processor *processor = &settings.processor;
	uint64_t size = XSAVE_HEADER_AT + XSAVE_HEADER_BYTES;
	for (unsigned i = 2; i < STATE_COMPONENTS; i++) {
		if (processor->sizes[i] && (wanted >> i & 1))
			size = (form == XSAVE_COMPACT ? size : processor->offsets[i]) +
			       processor->sizes[i];
	}
	return size;
}

static uint64_t stored_size(const struct context *context, enum observed kind)
{
	if (kind < OBSERVED_XSAVE)
		return kind == OBSERVED_FXSAVE ? FXSAVE_BYTES : X87_ENVIRONMENT_BYTES;
	return xsave_area_size(context->registers[RAX],
			       kind == OBSERVED_XSAVEC ? XSAVE_COMPACT : XSAVE_STANDARD);
}

/* Whichever registers a ModRM byte could name, besides those that are implied. */
static uint32_t result_registers(const uint8_t *code, uint8_t length)
{
	const uint8_t *opcode = insn_skip_prefixes(code, length);
	uint32_t mask = 1u << RAX | 1u << RCX | 1u << RDX | 1u << STATE_FLAGS;
	if (opcode + 2 >= code + length)
		return mask;
	return mask | 0x101u << (opcode[2] & 7) | 0x101u << (opcode[2] >> 3 & 7);
}

void state_observe(struct thread *thread, uint8_t kind, uint8_t length)
{
	const struct context *context = &thread->context;
	uint8_t code[INSN_BYTES_MAX];
	if (!state_is_on || !guest_read(code, context->pc - length, length))
		return;
	bool stores = kind != OBSERVED_REGISTERS;
	state_log_registers(thread, STATE_OBSERVED, stores ? 0 : result_registers(code, length));
	if (stores)
		state_log_memory(thread, state_operand_address(context, code, length),
				 stored_size(context, kind), STATE_BY_INSTRUCTION);
}

void state_note_code(uint64_t pc, const uint8_t *bytes, size_t size)
{
	const struct region *first = state_is_on ? regions_code_at(pc) : NULL;
	const struct region *last = first ? regions_code_at(pc + size - 1) : NULL;
	if (!last || !((first->flags | last->flags) & REGION_SHARED))
		return;
	struct thread *thread = thread_current();
	state_log_interrupt(thread);
	state_log(thread, STATE_WRITE, (const uint64_t[]){pc, STATE_BY_OTHERS}, 2, bytes, size);
}
