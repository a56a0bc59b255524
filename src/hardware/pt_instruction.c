#include "hardware/pt_instruction.h"

#include "trail/bytes.h"

struct opcode {
	const uint8_t *bytes; /* after the prefixes */
	size_t length;	      /* at least 1 */
	bool has_rep;
	bool extends_register; /* REX.R */
};

static bool is_legacy_prefix(uint8_t byte)
{
	return (byte & 0xe7) == 0x26 || (byte & 0xfc) == 0x64 || byte == 0xf0 || byte == 0xf2 ||
	       byte == 0xf3;
}

static struct opcode find_opcode(enum trail_isa isa, const uint8_t *bytes, size_t length)
{
	struct opcode opcode = {.bytes = bytes, .length = length};
	for (; opcode.length > 1; opcode.bytes++, opcode.length--) {
		uint8_t byte = *opcode.bytes;
		bool is_rex = isa == TRAIL_ISA_X86_64 && (byte & 0xf0) == 0x40;
		if (!is_rex && !is_legacy_prefix(byte))
			break;
		opcode.has_rep |= byte == 0xf3;
		opcode.extends_register = is_rex && (byte & 4);
	}
	return opcode;
}

static unsigned register_field(uint8_t modrm)
{
	return modrm >> 3 & 7;
}

/* Of 0F 01. With F2 or F3, CA is erets or eretu, and with F3, EC is uiret. */
static enum pt_kind system_group_kind(struct opcode opcode, bool has_prefix)
{
	switch (opcode.bytes[2]) {
	case 0xc1: /* vmcall */
		return PT_FAR;
	case 0xc2:
	case 0xc3:
		return PT_VM_ENTRY;
	case 0xca:
		return has_prefix ? PT_SYSTEM_RETURN : PT_PLAIN;
	case 0xec:
		return opcode.has_rep ? PT_SYSTEM_RETURN : PT_PLAIN;
	default:
		return PT_PLAIN;
	}
}

static enum pt_kind escaped_kind(struct opcode opcode, bool has_prefix)
{
	uint8_t second = opcode.length > 1 ? opcode.bytes[1] : 0;
	if ((second & 0xf0) == 0x80)
		return PT_BRANCH;
	if (second == 0x05 || second == 0x34)
		return PT_SYSTEM_CALL;
	if (second == 0x07 || second == 0x35)
		return PT_SYSTEM_RETURN;
	if (opcode.length < 3)
		return second == 0xaa ? PT_FAR : PT_PLAIN; /* rsm */
	unsigned field = register_field(opcode.bytes[2]);
	if (second == 0x22 && field == 3 && !opcode.extends_register)
		return PT_WRITE_CR3;
	if (second == 0xae && field == 4 && opcode.has_rep)
		return PT_WRITE_TRACE;
	return second == 0x01 ? system_group_kind(opcode, has_prefix) : PT_PLAIN;
}

enum pt_kind pt_instruction_kind(enum trail_isa isa, const uint8_t *bytes, size_t length,
				 enum trail_ending ending)
{
	struct opcode opcode = find_opcode(isa, bytes, length);
	switch (opcode.bytes[0]) {
	case 0x0f:
		return escaped_kind(opcode, opcode.length < length);
	case 0x70 ... 0x7f:
	case 0xe0 ... 0xe3:
		return PT_BRANCH;
	case 0xe8:
		return load_le(opcode.bytes + 1, opcode.length - 1) ? PT_CALL : PT_JUMP;
	case 0xe9:
	case 0xeb:
		return PT_JUMP;
	case 0xc2:
	case 0xc3:
		return PT_RETURN;
	case 0x9a:
	case 0xca:
	case 0xcb:
	case 0xea:
		return PT_FAR;
	case 0xcc:
	case 0xcd:
	case 0xf1:
		return PT_SYSTEM_CALL;
	case 0xcf:
		return PT_SYSTEM_RETURN;
	case 0xd5:
		return ending == TRAIL_ENDING_INDIRECT_JUMP ? PT_INDIRECT_JUMP : PT_PLAIN;
	case 0xff: {
		static const uint8_t by_field[8] = {
			[2] = PT_INDIRECT_CALL, [3] = PT_FAR, [4] = PT_INDIRECT_JUMP, [5] = PT_FAR};
		return opcode.length > 1 ? by_field[register_field(opcode.bytes[1])] : PT_PLAIN;
	}
	default:
		return PT_PLAIN;
	}
}

uint64_t pt_instruction_target(enum trail_isa isa, const uint8_t *bytes, size_t length,
			       uint64_t address)
{
	struct opcode opcode = find_opcode(isa, bytes, length);
	size_t size = opcode.length - (opcode.bytes[0] == 0x0f ? 2 : 1);
	uint64_t sign = size == 1 ? 0x80 : size == 2 ? 0x8000 : 0x80000000;
	uint64_t target = address + length + (load_le(bytes + length - size, size) ^ sign) - sign;
	if (isa == TRAIL_ISA_X86_64)
		return target;
	return size == 2 ? (uint16_t)target : (uint32_t)target;
}

size_t pt_newer_branch_length(const uint8_t *bytes, size_t size)
{
	if (size >= 11 && bytes[0] == 0xd5 && !(bytes[1] & 0x88) && bytes[2] == 0xa1)
		return 11;
	bool has_prefix = size >= 4 && (bytes[0] == 0xf2 || bytes[0] == 0xf3);
	return has_prefix && load_le(bytes + 1, 3) == 0xca010f ? 4 : 0;
}
