#include "isa/classifiers.h"

#define NOP 0xd503201f

static void classify_branch_to_register(uint32_t word, struct isa_class *out)
{
	static const enum trail_ending endings[] = {
		TRAIL_ENDING_INDIRECT_JUMP, TRAIL_ENDING_INDIRECT_CALL, TRAIL_ENDING_RETURN};
	uint32_t operation = field(word, 23, 21);
	if (operation == 4) {
		return_from_exception(out);
	} else if (operation <= 2) {
		transfer(out, endings[operation], 0);
		out->can_fault = field(word, 11, 11); /* it authenticates the pointer */
	}
}

static void branch_on_register(uint32_t word, uint64_t target, struct isa_class *out)
{
	bool is_zero_register = field(word, 4, 0) == 31;
	if (is_zero_register && field(word, 24, 24))
		out->can_fault = false;
	else
		transfer(out, is_zero_register ? TRAIL_ENDING_JUMP : TRAIL_ENDING_BRANCH, target);
}

void classify_aarch64(uint32_t word, uint64_t address, struct isa_class *out)
{
	uint64_t near = address + sign_extend(field(word, 23, 5) << 2, 21);
	if (field(word, 30, 26) == 5) {
		transfer(out, field(word, 31, 31) ? TRAIL_ENDING_CALL : TRAIL_ENDING_JUMP,
			 address + sign_extend(field(word, 25, 0) << 2, 28));
	} else if (word >> 24 == 0x54) {
		transfer(out, field(word, 3, 1) == 7 ? TRAIL_ENDING_JUMP : TRAIL_ENDING_BRANCH,
			 near);
	} else if (field(word, 30, 25) == 0x1a) { /* cbz, cbnz */
		branch_on_register(word, near, out);
	} else if (field(word, 30, 25) == 0x1b) { /* tbz, tbnz */
		branch_on_register(word, address + sign_extend(field(word, 18, 5) << 2, 16), out);
	} else if ((word & 0xfe1f0000) == 0xd61f0000) {
		classify_branch_to_register(word, out);
	} else if ((word & 0xffe0001f) == 0xd4000001) {
		out->ending = TRAIL_ENDING_SYSCALL;
	} else {
		bool is_arithmetic = field(word, 28, 26) == 4 || field(word, 27, 25) == 5;
		bool authenticates = word >> 16 == 0xdac1;
		out->can_fault = word != NOP && (!is_arithmetic || authenticates);
	}
}
