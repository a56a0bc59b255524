/* By the ABI, a call links in r14. Linking in another register only reads the pc. */
#include "isa/classifiers.h"

enum {
	LINK = 14,
	ALWAYS = 15,
	ON_COUNT = 1, /* any mask that is neither never nor always */
};

/* With its extension, if it has one, in the low byte. */
static uint32_t opcode_of(const uint8_t *bytes)
{
	uint32_t first = (uint32_t)bytes[0] << 8;
	switch (bytes[0]) {
	case 0xa7:
	case 0xc0:
	case 0xc6:
	case 0xcc:
		return first | (bytes[1] & 15u);
	case 0xb2:
	case 0xb9:
		return first | bytes[1];
	case 0xe3:
	case 0xeb:
	case 0xec:
		return first | bytes[5];
	default:
		return first;
	}
}

static uint64_t near_target(const uint8_t *bytes, uint64_t address)
{
	return address + 2 * sign_extend((uint32_t)bytes[2] << 8 | bytes[3], 16);
}

static uint64_t far_target(const uint8_t *bytes, uint64_t address)
{
	uint32_t halfwords = (uint32_t)bytes[2] << 24 | (uint32_t)bytes[3] << 16 |
			     (uint32_t)bytes[4] << 8 | bytes[5];
	return address + 2 * sign_extend(halfwords, 32);
}

static void branch_on(uint32_t mask, enum trail_ending ending, uint64_t target,
		      struct isa_class *out)
{
	out->can_fault = false;
	if (!mask)
		return;
	transfer(out, ending, target);
	if (mask != ALWAYS)
		isa_class_make_conditional(out);
}

static bool classify_relative(const uint8_t *bytes, uint64_t address, struct isa_class *out)
{
	uint32_t first_operand = bytes[1] >> 4;
	enum trail_ending linking = first_operand == LINK ? TRAIL_ENDING_CALL : TRAIL_ENDING_JUMP;
	switch (opcode_of(bytes)) {
	case 0xa704: /* brc */
		branch_on(first_operand, TRAIL_ENDING_JUMP, near_target(bytes, address), out);
		return true;
	case 0xc004: /* brcl */
		branch_on(first_operand, TRAIL_ENDING_JUMP, far_target(bytes, address), out);
		return true;
	case 0xa705: /* bras */
		transfer(out, linking, near_target(bytes, address));
		return true;
	case 0xc005: /* brasl */
		transfer(out, linking, far_target(bytes, address));
		return true;
	case 0xcc06: /* brcth */
		transfer(out, TRAIL_ENDING_BRANCH, far_target(bytes, address));
		return true;
	case 0x8400: /* on an index or a count */
	case 0x8500:
	case 0xa706 ... 0xa707:
	case 0xec44 ... 0xec45:
	case 0xec64 ... 0xec65: /* on a comparison */
	case 0xec76 ... 0xec77:
	case 0xec7c ... 0xec7f:
		transfer(out, TRAIL_ENDING_BRANCH, near_target(bytes, address));
		return true;
	default:
		return false;
	}
}

static bool classify_indirect(const uint8_t *bytes, struct isa_class *out)
{
	uint32_t first_operand = bytes[1] >> 4;
	enum trail_ending jump = TRAIL_ENDING_INDIRECT_JUMP;
	enum trail_ending linking = first_operand == LINK ? TRAIL_ENDING_INDIRECT_CALL : jump;
	/* Register 0 as the target means no branch. */
	uint32_t target = bytes[1] & 15;
	switch (opcode_of(bytes)) {
	case 0x0700: /* bcr */
		branch_on(target ? first_operand : 0, target == LINK ? TRAIL_ENDING_RETURN : jump,
			  0, out);
		return true;
	case 0x0500: /* balr, bassm, basr */
	case 0x0c00:
	case 0x0d00:
		branch_on(target ? ALWAYS : 0, linking, 0, out);
		return true;
	case 0x0b00: /* bsm */
		branch_on(target ? ALWAYS : 0, jump, 0, out);
		return true;
	case 0x0600: /* bctr */
		branch_on(target ? ON_COUNT : 0, jump, 0, out);
		return true;
	case 0xb946: /* bctgr */
		branch_on(bytes[3] & 15 ? ON_COUNT : 0, jump, 0, out);
		return true;
	case 0x4500: /* bal, bas */
	case 0x4d00:
		transfer(out, linking, 0);
		return true;
	case 0x4700: /* bc, and bic, which loads its target */
	case 0xe347:
		branch_on(first_operand, jump, 0, out);
		out->can_fault = bytes[0] == 0xe3;
		return true;
	case 0x4600: /* on an index or a count */
	case 0x8600:
	case 0x8700:
	case 0xe346:
	case 0xeb44 ... 0xeb45:
	case 0xece4 ... 0xece5: /* on a comparison */
	case 0xecf6 ... 0xecf7:
	case 0xecfc ... 0xecff:
		branch_on(ON_COUNT, jump, 0, out);
		return true;
	default:
		return false;
	}
}

void classify_s390x(const uint8_t *bytes, uint64_t address, struct isa_class *out)
{
	if (classify_relative(bytes, address, out) || classify_indirect(bytes, out))
		return;
	switch (opcode_of(bytes)) {
	case 0x0a00:
		out->ending = TRAIL_ENDING_SYSCALL;
		break;
	case 0x8200: /* lpsw, lpswe */
	case 0xb2b2:
		return_from_exception(out);
		break;
	case 0x4400: /* ex, exrl */
	case 0xc600:
		out->repeats = true;
		break;
	case 0x1800: /* lr, la, lhi, lghi, lgr, larl */
	case 0x4100:
	case 0xa708 ... 0xa709:
	case 0xb904:
	case 0xc000:
		out->can_fault = false;
		break;
	default:
		break;
	}
}
