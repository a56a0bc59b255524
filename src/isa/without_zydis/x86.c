/* x86 on a host without Zydis. Capstone prints instructions. Questions about operands need the
 * registers of a replay, which such a host can't run, so they get the answer for unknown bytes. */
#include "isa/classifiers.h"
#include "isa/data_flow.h"
#include "isa/disassemblers.h"
#include "isa/operand_registers.h"

bool disassemble_x86(bool is_64, const uint8_t *bytes, size_t size, uint64_t address,
		     struct isa_instruction *out)
{
	enum trail_isa isa = is_64 ? TRAIL_ISA_X86_64 : TRAIL_ISA_X86_32;
	struct isa_class class;
	if (!isa_classify(isa, bytes, size, address, &class))
		return false;
	out->target = class.target;
	return disassemble_with_capstone(isa, bytes, class.length, address, out);
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

bool isa_accesses(const uint8_t *bytes, size_t size, uint64_t address,
		  const struct trail_registers *registers, struct isa_accesses *out)
{
	return false;
}

uint32_t isa_possible_accesses(const uint8_t *bytes, size_t size)
{
	return ACCESS_READ | ACCESS_WRITE;
}

void isa_operand_registers(const uint8_t *bytes, size_t size, struct operand_registers *out)
{
	*out = (struct operand_registers){0};
}

bool isa_slice_parse(const char *name, struct isa_slice *out)
{
	return false;
}

const char *isa_slice_name(struct isa_slice slice, bool *is_whole)
{
	*is_whole = true;
	return "?";
}

bool isa_writes_slice(const uint8_t *bytes, size_t size, struct isa_slice slice)
{
	return false;
}

void isa_flow(const uint8_t *bytes, size_t size, const struct trail_registers *before,
	      const struct isa_slice *target, struct isa_flow *out)
{
	*out = (struct isa_flow){.kind = FLOW_MAKES};
}

void isa_address_registers(const uint8_t *bytes, size_t size, bool of_write, struct isa_slice *base,
			   struct isa_slice *index)
{
	*base = *index = (struct isa_slice){0};
}

bool isa_branch_register(const uint8_t *bytes, size_t size, struct isa_slice *out)
{
	return false;
}

bool isa_runs_anywhere(const uint8_t *bytes, size_t size)
{
	return false;
}

/* NOLINTEND(misc-unused-parameters) */
