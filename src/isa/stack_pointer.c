#include "isa/stack_pointer.h"

#include "isa/classifiers.h"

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

/* On the other ISAs, the lazy resolver leaves the stack pointer alone. It gives itself away by
 * taking the last register for arguments off the stack, before it `jumps`. */

static bool arm_loads_sp(uint32_t word, bool jumps)
{
	return ((word & 0x0ffffff0) == 0x01a0d000 && field(word, 3, 0) != 11) || /* mov */
	       (word & 0x0c50f000) == 0x0410d000 ||				 /* ldr */
	       (jumps && (word & 0x0fff000f) == 0x08bd000f);			 /* pop {r0-r3} */
}

static bool thumb_loads_sp(uint32_t word, bool jumps)
{
	return ((word >> 16 & 0xff87) == 0x4685 && field(word, 22, 19) != 7) ||
	       (word & 0xff70f000) == 0xf850d000 || (jumps && (word & 0xffff000f) == 0xe8bd000f);
}

static bool aarch64_loads_sp(uint32_t word, bool jumps)
{
	return ((word & 0xfffffc1f) == 0x9100001f && field(word, 9, 5) < 29) || /* mov */
	       (jumps && (word & 0xffc07fff) == 0xa9401fe6);			/* ldp x6, x7 */
}

static bool riscv_loads_sp(uint32_t word, bool jumps)
{
	uint32_t half = word & 0xffff;
	return ((half & 0xff83) == 0x8102 && field(half, 6, 2) != 8) || /* c.mv */
	       (word & 0x7fff) == 0x3103 ||				/* ld */
	       (jumps && (half & 0xef83) == 0x6882);			/* c.ldsp a7 */
}

static bool ppc_loads_sp(uint32_t word, bool jumps)
{
	return ((word & 0xfc1f07ff) == 0x7c010378 && field(word, 25, 21) != 31) || /* mr */
	       ((word & 0xffe00003) == 0xe8200000 && field(word, 20, 16) != 1) ||  /* ld */
	       (jumps && (word & 0xffff0003) == 0xe9410000);			   /* ld r10 */
}

/* An epilogue's lmg reloads r15 too, but through r15 or the frame pointer, r11. */
static bool s390x_loads_sp(uint32_t word, bool ends_as_lmg, bool jumps)
{
	uint32_t base = field(word, 15, 12);
	bool is_lmg = word >> 24 == 0xeb && ends_as_lmg;
	return (word >> 4 == 0xb90400f && field(word, 3, 0) != 11) || /* lgr */
	       (is_lmg && field(word, 19, 16) == 15 && base != 15 && base != 11) ||
	       (is_lmg && jumps && field(word, 23, 16) == 0x25);
}

static bool loads_stack_pointer(const struct trail_block *block, const uint8_t *bytes,
				unsigned length)
{
	if (block->isa == TRAIL_ISA_X86_64)
		return x86_64_loads_rsp(bytes, length);
	bool jumps = block->ending == TRAIL_ENDING_INDIRECT_JUMP;
	uint32_t word = 0;
	for (unsigned i = 0; i < length && i < sizeof(word); i++)
		word |= (uint32_t)bytes[i] << 8 * i;
	switch (block->isa) {
	case TRAIL_ISA_ARM:
		return arm_loads_sp(word, jumps);
	case TRAIL_ISA_THUMB:
		return thumb_loads_sp(word << 16 | word >> 16, jumps);
	case TRAIL_ISA_AARCH64:
		return aarch64_loads_sp(word, jumps);
	case TRAIL_ISA_RISCV64:
		return riscv_loads_sp(word, jumps);
	case TRAIL_ISA_PPC64:
		return ppc_loads_sp(__builtin_bswap32(word), jumps);
	case TRAIL_ISA_PPC64LE:
		return ppc_loads_sp(word, jumps);
	case TRAIL_ISA_S390X:
		return s390x_loads_sp(__builtin_bswap32(word), length == 6 && bytes[5] == 0x04,
				      jumps);
	default:
		return true;
	}
}

bool isa_may_load_stack_pointer(const struct trail_block *block)
{
	const uint8_t *bytes = block->bytes;
	for (unsigned i = 0; i < block->count; bytes += block->lengths[i++])
		if (loads_stack_pointer(block, bytes, block->lengths[i]))
			return true;
	return false;
}
