#include "engine/translator/observed.h"

const uint8_t *insn_skip_prefixes(const uint8_t *bytes, size_t length)
{
	for (; length > 1; length--, bytes++) {
		uint8_t byte = *bytes;
		if ((byte & 0xe7) != 0x26 && (byte & 0xfc) != 0x64 && (byte & 0xf0) != 0x40 &&
		    byte != 0xf0 && (byte & 0xfe) != 0xf2)
			break;
	}
	return bytes;
}

static enum observed escaped_kind(const struct insn *insn, uint8_t opcode, uint8_t modrm)
{
	unsigned extension = modrm >> 3 & 7;
	bool is_plain = insn->bytes[0] != 0x66 && (insn->bytes[0] & 0xfe) != 0xf2;
	switch (opcode) {
	case 0x01: /* xgetbv, rdtscp, rdpru */
		return modrm == 0xd0 || modrm == 0xf9 || modrm == 0xfd;
	case 0x02: /* lar, lsl, rdtsc, rdpmc */
	case 0x03:
	case 0x31:
	case 0x33:
		return OBSERVED_REGISTERS;
	case 0xae:
		if (modrm >= 0xc0) /* tpause, umwait */
			return extension == 6 && (insn->bytes[0] == 0x66 || insn->bytes[0] == 0xf2);
		if (is_plain && extension == 0)
			return OBSERVED_FXSAVE;
		return is_plain && (extension == 4 || extension == 6) ? OBSERVED_XSAVE
								      : OBSERVED_NOT;
	case 0xc7:
		if (modrm >= 0xc0) /* rdrand, rdseed, rdpid */
			return extension >= 6;
		return extension == 4 ? OBSERVED_XSAVEC : OBSERVED_NOT;
	default:
		return OBSERVED_NOT;
	}
}

enum observed observed_kind(const struct insn *insn)
{
	const uint8_t *opcode = insn_skip_prefixes(insn->bytes, insn->length);
	uint8_t modrm = insn->modrm_at == INSN_NOWHERE ? 0 : insn->bytes[insn->modrm_at];
	if (opcode[0] == 0x0f)
		return escaped_kind(insn, opcode[1], modrm);
	return (opcode[0] == 0xd9 || opcode[0] == 0xdd) && modrm < 0xc0 && (modrm >> 3 & 7) == 6
		       ? OBSERVED_X87_STATE
		       : OBSERVED_NOT;
}

bool insn_may_race(const struct insn *insn)
{
	if (insn->modrm_at == INSN_NOWHERE || insn->opcode == 0x8d || insn->opcode == 0x1f)
		return false;
	const uint8_t *modrm = insn->bytes + insn->modrm_at;
	bool through_stack_pointer =
		(modrm[0] & 7) == RSP && modrm[1] == 0x24 &&
		(insn->extension_at == INSN_NOWHERE ||
		 (insn->bytes[insn->extension_at] & 1) == insn->inverted_extension);
	return modrm[0] < 0xc0 && !through_stack_pointer;
}
