#include <Zydis/Zydis.h>

#include "isa/classifiers.h"

static bool names_only_registers(const ZydisDecodedInstruction *instruction)
{
	if (instruction->attributes & ZYDIS_ATTRIB_HAS_MODRM)
		return instruction->raw.modrm.mod == 3;
	return !instruction->raw.disp.size;
}

static bool moves_system_register(const ZydisDecodedInstruction *instruction)
{
	return instruction->mnemonic == ZYDIS_MNEMONIC_MOV &&
	       (instruction->opcode_map != ZYDIS_OPCODE_MAP_DEFAULT || instruction->opcode == 0x8e);
}

static bool can_fault(const ZydisDecodedInstruction *instruction)
{
	ZydisMnemonic mnemonic = instruction->mnemonic;
	if (mnemonic == ZYDIS_MNEMONIC_LEA || mnemonic == ZYDIS_MNEMONIC_NOP)
		return false;
	if (instruction->meta.isa_ext != ZYDIS_ISA_EXT_BASE &&
	    instruction->meta.isa_ext != ZYDIS_ISA_EXT_LONGMODE)
		return true;
	switch (instruction->meta.category) {
	case ZYDIS_CATEGORY_BINARY:
	case ZYDIS_CATEGORY_BITBYTE:
	case ZYDIS_CATEGORY_CMOV:
	case ZYDIS_CATEGORY_CONVERT:
	case ZYDIS_CATEGORY_DATAXFER:
	case ZYDIS_CATEGORY_LOGICAL:
	case ZYDIS_CATEGORY_ROTATE:
	case ZYDIS_CATEGORY_SETCC:
	case ZYDIS_CATEGORY_SHIFT:
		return !names_only_registers(instruction) || moves_system_register(instruction) ||
		       mnemonic == ZYDIS_MNEMONIC_DIV || mnemonic == ZYDIS_MNEMONIC_IDIV;
	default:
		return true;
	}
}

static void classify_transfer(const ZydisDecodedInstruction *instruction, uint64_t address,
			      struct isa_class *out)
{
	bool is_direct = instruction->raw.imm[0].is_relative;
	uint64_t next = address + instruction->length;
	uint64_t target = is_direct ? next + (uint64_t)instruction->raw.imm[0].value.s : 0;
	switch (instruction->meta.category) {
	case ZYDIS_CATEGORY_COND_BR:
		if (is_direct)
			transfer(out, TRAIL_ENDING_BRANCH, target);
		break;
	case ZYDIS_CATEGORY_UNCOND_BR:
		if (is_direct)
			transfer(out, TRAIL_ENDING_JUMP, target);
		else if (instruction->mnemonic == ZYDIS_MNEMONIC_JMP)
			out->ending = TRAIL_ENDING_INDIRECT_JUMP;
		break;
	case ZYDIS_CATEGORY_CALL:
		out->ending = is_direct ? TRAIL_ENDING_CALL : TRAIL_ENDING_INDIRECT_CALL;
		out->target = target;
		break;
	case ZYDIS_CATEGORY_RET:
		if (instruction->mnemonic == ZYDIS_MNEMONIC_RET)
			out->ending = TRAIL_ENDING_RETURN;
		else
			return_from_exception(out);
		break;
	case ZYDIS_CATEGORY_SYSRET:
		return_from_exception(out);
		break;
	case ZYDIS_CATEGORY_SYSCALL:
		out->ending = TRAIL_ENDING_SYSCALL;
		break;
	case ZYDIS_CATEGORY_INTERRUPT:
		if (instruction->mnemonic == ZYDIS_MNEMONIC_INT &&
		    instruction->raw.imm[0].value.u == 0x80)
			out->ending = TRAIL_ENDING_SYSCALL;
		break;
	default:
		break;
	}
}

bool classify_x86(bool is_64, const uint8_t *bytes, size_t size, uint64_t address,
		  struct isa_class *out)
{
	ZydisDecoder decoder;
	ZydisDecoderInit(&decoder,
			 is_64 ? ZYDIS_MACHINE_MODE_LONG_64 : ZYDIS_MACHINE_MODE_LEGACY_32,
			 is_64 ? ZYDIS_STACK_WIDTH_64 : ZYDIS_STACK_WIDTH_32);
	ZydisDecodedInstruction instruction;
	if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoder, NULL, bytes, size, &instruction)))
		return false;
	out->length = instruction.length;
	out->can_fault = can_fault(&instruction);
	out->repeats = instruction.attributes &
		       (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE);
	classify_transfer(&instruction, address, out);
	return true;
}
