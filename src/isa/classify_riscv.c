/* Calls and returns are jumps that name a link register, as the ISA's own hints have it. */
#include "isa/classifiers.h"

enum opcode {
	OP_IMM = 0x13,
	AUIPC = 0x17,
	OP_IMM_32 = 0x1b,
	OP = 0x33,
	LUI = 0x37,
	OP_32 = 0x3b,
	BRANCH = 0x63,
	JALR = 0x67,
	JAL = 0x6f,
	SYSTEM = 0x73,
};

#define ECALL 0x00000073
#define SRET 0x10200073
#define MRET 0x30200073

static bool is_link(uint32_t number)
{
	return number == 1 || number == 5;
}

static void jump_to_register(struct isa_class *out, uint32_t destination, uint32_t source)
{
	bool returns = !destination && is_link(source);
	transfer(out,
		 is_link(destination) ? TRAIL_ENDING_INDIRECT_CALL
		 : returns	      ? TRAIL_ENDING_RETURN
				      : TRAIL_ENDING_INDIRECT_JUMP,
		 0);
}

/* A register equals itself, and as an unsigned number is never below x0. */
static void settle_comparison(uint32_t word, struct isa_class *out)
{
	const uint32_t equal = 0, not_equal = 1, below = 6;
	uint32_t test = field(word, 14, 12);
	if (field(word, 19, 15) != field(word, 24, 20) && (test < below || field(word, 24, 20)))
		return;
	bool is_taken = test == equal || (test != not_equal && test % 2);
	out->ending = is_taken ? TRAIL_ENDING_JUMP : TRAIL_ENDING_NONE;
	out->target = is_taken ? out->target : 0;
	out->conditional = false;
}

void classify_long_riscv(uint32_t word, uint64_t address, struct isa_class *out)
{
	uint32_t sign = field(word, 31, 31);
	switch (field(word, 6, 0)) {
	case JAL:
		transfer(out, is_link(field(word, 11, 7)) ? TRAIL_ENDING_CALL : TRAIL_ENDING_JUMP,
			 address + sign_extend(sign << 20 | field(word, 19, 12) << 12 |
						       field(word, 20, 20) << 11 |
						       field(word, 30, 21) << 1,
					       21));
		break;
	case JALR:
		jump_to_register(out, field(word, 11, 7), field(word, 19, 15));
		break;
	case BRANCH:
		transfer(out, TRAIL_ENDING_BRANCH,
			 address + sign_extend(sign << 12 | field(word, 7, 7) << 11 |
						       field(word, 30, 25) << 5 |
						       field(word, 11, 8) << 1,
					       13));
		settle_comparison(word, out);
		break;
	case SYSTEM:
		if (word == ECALL)
			out->ending = TRAIL_ENDING_SYSCALL;
		else if (word == SRET || word == MRET)
			return_from_exception(out);
		break;
	case OP_IMM:
	case AUIPC:
	case OP_IMM_32:
	case OP:
	case LUI:
	case OP_32:
		out->can_fault = false;
		break;
	default:
		break;
	}
}

void classify_short_riscv(uint32_t half, uint64_t address, struct isa_class *out)
{
	uint32_t quadrant = field(half, 1, 0), function = field(half, 15, 13);
	uint32_t bit_12 = field(half, 12, 12), source = field(half, 11, 7);
	if (quadrant == 1 && function == 5) {
		uint32_t offset = bit_12 << 11 | field(half, 8, 8) << 10 | field(half, 10, 9) << 8 |
				  field(half, 6, 6) << 7 | field(half, 7, 7) << 6 |
				  field(half, 2, 2) << 5 | field(half, 11, 11) << 4 |
				  field(half, 5, 3) << 1;
		transfer(out, TRAIL_ENDING_JUMP, address + sign_extend(offset, 12));
	} else if (quadrant == 1 && function >= 6) {
		uint32_t offset = bit_12 << 8 | field(half, 6, 5) << 6 | field(half, 2, 2) << 5 |
				  field(half, 11, 10) << 3 | field(half, 4, 3) << 1;
		transfer(out, TRAIL_ENDING_BRANCH, address + sign_extend(offset, 9));
	} else if (quadrant == 2 && function == 4 && !field(half, 6, 2)) {
		if (source) /* else c.ebreak */
			jump_to_register(out, bit_12, source);
	} else {
		out->can_fault = !(quadrant == 1 || (function == 0 && half) ||
				   (quadrant == 2 && function == 4));
	}
}
