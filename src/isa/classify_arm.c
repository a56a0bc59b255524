/* A32 and Thumb. The pc is a general register, so loads and arithmetic can jump too. Those that
 * take it from the link register or off the stack are returns. */
#include "isa/classifiers.h"

enum {
	FP = 11,
	SP = 13,
	LR = 14,
	PC = 15,
	ALWAYS = 14,
	UNCONDITIONAL_SPACE = 15,
};

static enum trail_ending return_if(bool is_return)
{
	return is_return ? TRAIL_ENDING_RETURN : TRAIL_ENDING_INDIRECT_JUMP;
}

static void classify_unconditional(uint32_t word, uint64_t address, struct isa_class *out)
{
	if (field(word, 27, 25) == 5) {
		uint64_t offset =
			sign_extend(field(word, 23, 0) << 2 | field(word, 24, 24) << 1, 26);
		transfer(out, TRAIL_ENDING_CALL, address + 8 + offset);
		out->target_isa = TRAIL_ISA_THUMB;
	} else if ((word & 0xfe50ffff) == 0xf8100a00) { /* rfe */
		return_from_exception(out);
	}
}

/* Where comparisons that set no flags would be. */
static void classify_miscellaneous(uint32_t word, struct isa_class *out)
{
	uint32_t without_register = word & 0x0ffffff0;
	if (without_register == 0x012fff10 || without_register == 0x012fff20) /* bx, bxj */
		transfer(out, return_if(field(word, 3, 0) == LR), 0);
	else if (without_register == 0x012fff30) /* blx */
		transfer(out, TRAIL_ENDING_INDIRECT_CALL, 0);
	else if ((word & 0x0fffffff) == 0x0160006e) /* eret */
		return_from_exception(out);
	else if ((word & 0x0fb00000) == 0x03000000 || (word & 0x0fffffff) == 0x0320f000)
		out->can_fault = false; /* movw, movt, nop */
}

static void classify_data_processing(uint32_t word, struct isa_class *out)
{
	bool is_comparison = field(word, 24, 23) == 2;
	bool sets_flags = field(word, 20, 20);
	if ((word & 0x02000090) == 0x90) {
		out->can_fault = (word & 0x01000060) != 0; /* else a multiplication */
	} else if (is_comparison && !sets_flags) {
		classify_miscellaneous(word, out);
	} else if (is_comparison || field(word, 15, 12) != PC) {
		out->can_fault = false;
	} else if (sets_flags) {
		return_from_exception(out);
	} else {
		transfer(out, return_if((word & 0x0fffffff) == 0x01a0f00e), 0);
	}
}

static void classify_load_multiple(uint32_t word, struct isa_class *out)
{
	uint32_t base = field(word, 19, 16);
	/* Code for the old procedure call standard restores sp and pc through fp. */
	bool pops_frame = base == SP || (base == FP && field(word, SP, SP));
	if (field(word, 22, 22))
		return_from_exception(out);
	else
		out->ending = (uint8_t)return_if(pops_frame);
}

void classify_arm(uint32_t word, uint64_t address, struct isa_class *out)
{
	uint32_t condition = field(word, 31, 28);
	if (condition == UNCONDITIONAL_SPACE) {
		classify_unconditional(word, address, out);
		return;
	}
	if (field(word, 27, 26) == 0) {
		classify_data_processing(word, out);
	} else if ((word & 0x0c50f000) == 0x0410f000 && (word & 0x02000010) != 0x02000010) {
		out->ending = (uint8_t)return_if((word & 0x038f0000) == 0x008d0000); /* ldr pc */
	} else if ((word & 0x0e108000) == 0x08108000) {
		classify_load_multiple(word, out);
	} else if (field(word, 27, 25) == 5) {
		transfer(out, field(word, 24, 24) ? TRAIL_ENDING_CALL : TRAIL_ENDING_JUMP,
			 address + 8 + sign_extend(field(word, 23, 0) << 2, 26));
	} else if (field(word, 27, 24) == 15) {
		out->ending = TRAIL_ENDING_SYSCALL;
	}
	if (condition != ALWAYS)
		isa_class_make_conditional(out);
}

static bool short_thumb_can_fault(uint32_t half)
{
	uint32_t top = half >> 8;
	bool is_reversal = top == 0xba && field(half, 7, 6) != 2;
	return !(half < 0x4800 || (top >= 0xa0 && top <= 0xb0) || top == 0xb2 || is_reversal ||
		 half == 0xbf00);
}

void classify_short_thumb(uint32_t half, uint64_t address, struct isa_class *out)
{
	uint32_t top = half >> 8;
	bool from_link = field(half, 6, 3) == LR;
	if (top == 0xdf) {
		out->ending = TRAIL_ENDING_SYSCALL;
	} else if (top >= 0xd0 && top < 0xde) {
		transfer(out, TRAIL_ENDING_BRANCH,
			 address + 4 + sign_extend(field(half, 7, 0) << 1, 9));
	} else if (top >= 0xe0) {
		transfer(out, TRAIL_ENDING_JUMP,
			 address + 4 + sign_extend(field(half, 10, 0) << 1, 12));
	} else if ((top & 0xf5) == 0xb1) { /* cbz, cbnz */
		transfer(out, TRAIL_ENDING_BRANCH,
			 address + 4 + (field(half, 9, 9) << 6 | field(half, 7, 3) << 1));
	} else if (top == 0xbd) { /* pop */
		out->ending = TRAIL_ENDING_RETURN;
	} else if (top == 0xbf && field(half, 3, 0)) {
		out->it_count = (uint8_t)(4 - __builtin_ctz(half));
		out->can_fault = false;
	} else if (top == 0x47) { /* blx, bx */
		transfer(out, field(half, 7, 7) ? TRAIL_ENDING_INDIRECT_CALL : return_if(from_link),
			 0);
	} else if ((half & 0xfd87) == 0x4487) { /* add or mov, to the pc */
		transfer(out, return_if(top == 0x46 && from_link), 0);
	} else {
		out->can_fault = short_thumb_can_fault(half);
	}
}

static void classify_thumb_branch(uint32_t word, uint64_t address, struct isa_class *out)
{
	uint32_t sign = field(word, 26, 26), j1 = field(word, 13, 13), j2 = field(word, 11, 11);
	uint32_t low = field(word, 10, 0) << 1;
	uint64_t far = sign_extend(sign << 24 | (j1 ^ sign ^ 1) << 23 | (j2 ^ sign ^ 1) << 22 |
					   field(word, 25, 16) << 12 | low,
				   25);
	bool links = field(word, 14, 14);
	if (field(word, 12, 12)) {
		transfer(out, links ? TRAIL_ENDING_CALL : TRAIL_ENDING_JUMP, address + 4 + far);
	} else if (links) {
		transfer(out, TRAIL_ENDING_CALL,
			 (address + 4 + (far & ~(uint64_t)3)) & ~(uint64_t)3);
		out->target_isa = TRAIL_ISA_ARM;
	} else if (field(word, 25, 22) < ALWAYS) {
		uint32_t near = sign << 20 | j2 << 19 | j1 << 18 | field(word, 21, 16) << 12 | low;
		transfer(out, TRAIL_ENDING_BRANCH, address + 4 + sign_extend(near, 21));
	} else if (word >> 8 == 0xf3de8f) { /* subs pc, lr */
		return_from_exception(out);
	} else if ((word & 0xfff0ffff) == 0xf3c08f00) { /* bxj */
		transfer(out, TRAIL_ENDING_INDIRECT_JUMP, 0);
	}
}

void classify_long_thumb(uint32_t word, uint64_t address, struct isa_class *out)
{
	uint32_t multiple = word & 0xffd08000;
	uint32_t top = word >> 24;
	if ((word & 0xf8008000) == 0xf0008000)
		classify_thumb_branch(word, address, out);
	else if (multiple == 0xe8908000 || multiple == 0xe9108000) /* ldm, ldmdb */
		out->ending = (uint8_t)return_if(field(word, 19, 16) == SP);
	else if (multiple == 0xe8108000 || multiple == 0xe9908000) /* rfe */
		return_from_exception(out);
	else if ((word & 0xfff0ffe0) == 0xe8d0f000) /* tbb, tbh */
		out->ending = TRAIL_ENDING_INDIRECT_JUMP;
	else if ((word & 0xff70f000) == 0xf850f000) /* ldr pc */
		out->ending = (uint8_t)return_if(word >> 8 == 0xf85dfb);
	else /* Arithmetic, but for division, which an M-profile CPU can trap. */
		out->can_fault = !(top == 0xea || top == 0xeb || (top & 0xf8) == 0xf0 ||
				   top == 0xfa || (top == 0xfb && (word & 0xd00000) != 0x900000));
}
