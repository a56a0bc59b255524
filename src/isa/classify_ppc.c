/* Bits are numbered from the lowest here, unlike in the Power ISA. */
#include "isa/classifiers.h"

enum {
	OPCODE_BC = 16,
	OPCODE_SC = 17,
	OPCODE_B = 18,
	OPCODE_XL = 19,
	XL_BCLR = 16,
	XL_RFID = 18,
	XL_RFSCV = 82,
	XL_HRFID = 274,
	XL_BCCTR = 528,
	XL_BCTAR = 560,
};

static bool links(uint32_t word)
{
	return word & 1;
}

static void apply_condition(uint32_t word, struct isa_class *out)
{
	if ((field(word, 25, 21) & 0x14) != 0x14)
		isa_class_make_conditional(out);
}

static void classify_direct(uint32_t word, uint64_t address, uint64_t offset, struct isa_class *out)
{
	uint64_t target = word & 2 ? offset : address + offset;
	/* Linking to the next instruction only reads the pc. */
	bool calls = links(word) && target != address + 4;
	transfer(out, calls ? TRAIL_ENDING_CALL : TRAIL_ENDING_JUMP, target);
}

static void classify_indirect(uint32_t word, struct isa_class *out)
{
	uint32_t operation = field(word, 10, 1);
	if (operation == XL_RFID || operation == XL_RFSCV || operation == XL_HRFID) {
		return_from_exception(out);
	} else if (operation == XL_BCLR || operation == XL_BCCTR || operation == XL_BCTAR) {
		transfer(out,
			 links(word)		? TRAIL_ENDING_INDIRECT_CALL
			 : operation == XL_BCLR ? TRAIL_ENDING_RETURN
						: TRAIL_ENDING_INDIRECT_JUMP,
			 0);
		apply_condition(word, out);
	}
}

void classify_ppc(uint32_t word, uint64_t address, struct isa_class *out)
{
	switch (field(word, 31, 26)) {
	case OPCODE_B:
		classify_direct(word, address, sign_extend(word & 0x3fffffc, 26), out);
		break;
	case OPCODE_BC:
		classify_direct(word, address, sign_extend(word & 0xfffc, 16), out);
		apply_condition(word, out);
		break;
	case OPCODE_XL:
		classify_indirect(word, out);
		break;
	case OPCODE_SC:
		out->ending = TRAIL_ENDING_SYSCALL;
		break;
	case 7 ... 8: /* arithmetic and comparisons with an immediate */
	case 10 ... 15:
	case 20 ... 21: /* rotations and logic */
	case 23 ... 30:
		out->can_fault = false;
		break;
	default:
		break;
	}
}
