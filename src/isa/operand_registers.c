#include "isa/operand_registers.h"

#include <string.h>

#include "isa/x86_decode.h"

static int number_of(ZydisRegister name)
{
	ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
	switch (ZydisRegisterGetClass(whole ? whole : name)) {
	case ZYDIS_REGCLASS_GPR64:
		return OPERAND_GENERAL + ZydisRegisterGetId(whole);
	case ZYDIS_REGCLASS_ZMM:
		return OPERAND_VECTOR + ZydisRegisterGetId(whole);
	case ZYDIS_REGCLASS_MASK:
		return OPERAND_MASK + ZydisRegisterGetId(name);
	case ZYDIS_REGCLASS_FLAGS:
		return OPERAND_FLAGS;
	case ZYDIS_REGCLASS_X87:
	case ZYDIS_REGCLASS_MMX:
		return OPERAND_X87;
	default:
		return -1;
	}
}

static void add(uint8_t *list, size_t *count, ZydisRegister name)
{
	int number = number_of(name);
	if (number >= 0 && *count < OPERAND_REGISTERS_MAX && !memchr(list, number, *count))
		list[(*count)++] = (uint8_t)number;
}

void isa_operand_registers(const uint8_t *bytes, size_t size, struct operand_registers *out)
{
	ZydisDecodedInstruction instruction;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	out->read_count = out->written_count = 0;
	if (!x86_decode(bytes, size, &instruction, operands) ||
	    instruction.mnemonic == ZYDIS_MNEMONIC_NOP)
		return;
	for (const ZydisDecodedOperand *operand = operands;
	     operand < operands + instruction.operand_count; operand++) {
		if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
			add(out->read, &out->read_count, operand->mem.base);
			add(out->read, &out->read_count, operand->mem.index);
		}
		if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER)
			continue;
		if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ)
			add(out->read, &out->read_count, operand->reg.value);
		if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
			add(out->written, &out->written_count, operand->reg.value);
	}
}
