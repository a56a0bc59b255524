#include "isa/stack_pointer.h"

enum {
	RSP = 4,
	RBP = 5,
	REX_W = 0x48,
	XCHG = 0x87,
	MOV_TO_OPERAND = 0x89,
	MOV_FROM_OPERAND = 0x8b,
	POP_RSP = 0x5c,
};

static bool x86_64_loads_rsp(const uint8_t *bytes, unsigned length)
{
	if (length == 1)
		return bytes[0] == POP_RSP;
	if (length < 3 || (bytes[0] & 0xf8) != REX_W)
		return false;

	unsigned reg = (bytes[2] >> 3 & 7U) | (bytes[0] & 4U) << 1;
	unsigned operand = (bytes[2] & 7U) | (bytes[0] & 1U) << 3;
	bool in_register = bytes[2] >> 6 == 3;
	switch (bytes[1]) {
	case MOV_TO_OPERAND:
		return in_register && operand == RSP && reg != RBP;
	case MOV_FROM_OPERAND:
		return reg == RSP && !(in_register && operand == RBP);
	case XCHG:
		return reg == RSP || (in_register && operand == RSP);
	default:
		return false;
	}
}

bool isa_may_load_stack_pointer(const struct trail_block *block)
{
	if (block->isa != TRAIL_ISA_X86_64)
		return true;

	const uint8_t *bytes = block->bytes;
	for (unsigned i = 0; i < block->count; bytes += block->lengths[i++])
		if (x86_64_loads_rsp(bytes, block->lengths[i]))
			return true;
	return false;
}
