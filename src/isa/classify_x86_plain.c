/* Finds an x86 instruction's length and ending from the shape of its encoding alone. */
#include <string.h>

#include "isa/classifiers.h"

/* What follows each opcode, a row of 16 a line:
 *   .  nothing      b  a byte       w  a word          z  a word or dword   v  or a qword
 *   m  ModRM        B  ModRM, b     Z  ModRM, z        r  ModRM that never names memory
 *   a  an address   f  z, then w    e  w, then b       j  a near branch's distance
 *   t  ModRM, then b or z for `test`                   p  a prefix          x  undefined */
static const char one_byte[] = "mmmmbz..mmmmbz.x"
			       "mmmmbz..mmmmbz.."
			       "mmmmbzp.mmmmbzp."
			       "mmmmbzp.mmmmbzp."
			       "................"
			       "................"
			       "..mmppppzZbB...."
			       "bbbbbbbbbbbbbbbb"
			       "BZBBmmmmmmmmmmmm"
			       "..........f....."
			       "aaaa....bz......"
			       "bbbbbbbbvvvvvvvv"
			       "BBw.mmBZe.w..b.."
			       "mmmmbb..mmmmmmmm"
			       "bbbbbbbbjjfb...."
			       "p.pp..tt......mm";

static const char after_0f[] = "mmmmx.....x.xm.B"
			       "mmmmmmmmmmmmmmmm"
			       "rrrrxxxxmmmmmmmm"
			       "......x.xxxxxxxx"
			       "mmmmmmmmmmmmmmmm"
			       "mmmmmmmmmmmmmmmm"
			       "mmmmmmmmmmmmmmmm"
			       "BBBBmmm.mmxxmmmm"
			       "jjjjjjjjjjjjjjjj"
			       "mmmmmmmmmmmmmmmm"
			       "...mBmmm...mBmmm"
			       "mmmmmmmmmmBmmmmm"
			       "mmBmBBBm........"
			       "mmmmmmmmmmmmmmmm"
			       "mmmmmmmmmmmmmmmm"
			       "mmmmmmmmmmmmmmmm";

static const uint8_t dropped_in_64[] = {0x06, 0x07, 0x0e, 0x16, 0x17, 0x1e, 0x1f, 0x27, 0x2f, 0x37,
					0x3f, 0x60, 0x61, 0x82, 0x9a, 0xce, 0xd4, 0xd5, 0xd6, 0xea};

/* Opcodes outside the two tables are all OTHER_MAP. */
enum {
	MAP_0F = 0x100,
	OTHER_MAP = 0x200,
};

struct scan {
	uint8_t bytes[2 * ISA_INSTRUCTION_BYTES_MAX + 2]; /* padded, so only the end is checked */
	unsigned at;
	bool is_64;
	bool is_wide, has_short_operands, has_short_addresses, has_repeat;
	unsigned opcode;
	uint8_t modrm;
	unsigned immediate_size;
};

static void take_prefixes(struct scan *scan)
{
	for (;; scan->at++) {
		uint8_t byte = scan->bytes[scan->at];
		bool is_rex = scan->is_64 && byte >> 4 == 4;
		if (!is_rex && one_byte[byte] != 'p')
			return;
		scan->is_wide = is_rex && byte & 8;
		scan->has_short_operands |= byte == 0x66;
		scan->has_short_addresses |= byte == 0x67;
		scan->has_repeat |= byte == 0xf2 || byte == 0xf3;
	}
}

/* VEX, EVEX and XOP. */
static char take_vector_opcode(struct scan *scan, uint8_t escape)
{
	unsigned map = escape == 0xc5 ? 1 : scan->bytes[scan->at] & (escape == 0x62 ? 7u : 31u);
	scan->at += escape == 0xc5 ? 1u : escape == 0x62 ? 3u : 2u;
	uint8_t opcode = scan->bytes[scan->at++];
	scan->opcode = OTHER_MAP;
	scan->is_wide = scan->has_short_operands = false;
	if (escape == 0x8f)
		return map == 8 ? 'B' : map == 9 ? 'm' : map == 10 ? 'Z' : 'x';
	if (map == 1)
		return opcode == 0x77 ? '.' : after_0f[opcode] == 'B' ? 'B' : 'm';
	return map == 3 ? 'B' : map == 2 || map == 5 || map == 6 ? 'm' : 'x';
}

/* Returns its letter in the tables. */
static char take_opcode(struct scan *scan)
{
	uint8_t first = scan->bytes[scan->at++];
	uint8_t second = scan->bytes[scan->at];
	bool is_vex = first == 0x62 || first == 0xc4 || first == 0xc5;
	if (is_vex ? scan->is_64 || second >= 0xc0 : first == 0x8f && (second & 31) >= 8)
		return take_vector_opcode(scan, first);
	scan->opcode = first;
	if (scan->is_64 && memchr(dropped_in_64, first, sizeof(dropped_in_64)))
		return 'x';
	if (first != 0x0f)
		return one_byte[first];
	scan->at++;
	if (second == 0x38 || second == 0x3a) {
		scan->at++;
		scan->opcode = OTHER_MAP;
		return second == 0x38 ? 'm' : 'B';
	}
	scan->opcode = MAP_0F | second;
	/* extrq and insertq end in two bytes. */
	return second == 0x78 && (scan->has_repeat || scan->has_short_operands) ? 'W'
										: after_0f[second];
}

static void take_modrm(struct scan *scan, bool may_name_memory)
{
	scan->modrm = scan->bytes[scan->at++];
	unsigned mode = scan->modrm >> 6, base = scan->modrm & 7u;
	if (mode == 3 || !may_name_memory)
		return;
	if (!scan->is_64 && scan->has_short_addresses) {
		scan->at += mode == 0 && base == 6 ? 2 : mode;
		return;
	}
	if (base == 4)
		base = scan->bytes[scan->at++] & 7u;
	scan->at += mode == 2 || (mode == 0 && base == 5) ? 4 : mode;
}

static unsigned immediate_size(const struct scan *scan, char shape)
{
	unsigned full = scan->has_short_operands && !scan->is_wide ? 2 : 4;
	switch (shape) {
	case 'b':
	case 'B':
		return 1;
	case 'w':
	case 'W':
		return 2;
	case 'e':
		return 3;
	case 'z':
	case 'Z':
		return full;
	case 'v':
		return scan->is_wide ? 8 : full;
	case 'j':
		return scan->is_64 ? 4 : full;
	case 'f':
		return full + 2;
	case 'a':
		return (scan->is_64 ? 8u : 4u) >> scan->has_short_addresses;
	case 't':
		return field(scan->modrm, 5, 3) > 1 ? 0 : scan->opcode == 0xf6 ? 1 : full;
	default:
		return 0;
	}
}

static void classify_ending(const struct scan *scan, uint64_t address, struct isa_class *out)
{
	uint64_t immediate = 0;
	for (unsigned i = 1; i <= scan->immediate_size; i++)
		immediate = immediate << 8 | scan->bytes[scan->at - i];
	uint64_t target = address + scan->at;
	if (scan->immediate_size)
		target += sign_extend(immediate, 8 * scan->immediate_size);
	unsigned group = field(scan->modrm, 5, 3);
	switch (scan->opcode) {
	case 0x70 ... 0x7f:
	case 0xe0 ... 0xe3:
	case (MAP_0F | 0x80)...(MAP_0F | 0x8f):
		transfer(out, TRAIL_ENDING_BRANCH, target);
		break;
	case 0xc7:
		if (scan->modrm == 0xf8) /* xbegin */
			transfer(out, TRAIL_ENDING_BRANCH, target);
		break;
	case 0xe9:
	case 0xeb:
		transfer(out, TRAIL_ENDING_JUMP, target);
		break;
	case 0xe8:
		out->ending = TRAIL_ENDING_CALL;
		out->target = target;
		break;
	case 0x9a:
		out->ending = TRAIL_ENDING_INDIRECT_CALL;
		break;
	case 0xea:
		out->ending = TRAIL_ENDING_INDIRECT_JUMP;
		break;
	case 0xff:
		if (group >= 2 && group <= 5)
			out->ending =
				group < 4 ? TRAIL_ENDING_INDIRECT_CALL : TRAIL_ENDING_INDIRECT_JUMP;
		break;
	case 0xc2:
	case 0xc3:
	case 0xca:
	case 0xcb:
		out->ending = TRAIL_ENDING_RETURN;
		break;
	case 0xcf:
	case MAP_0F | 0x07:
	case MAP_0F | 0x35:
	case MAP_0F | 0xaa:
		return_from_exception(out);
		break;
	case 0xcd:
		if (immediate == 0x80)
			out->ending = TRAIL_ENDING_SYSCALL;
		break;
	case MAP_0F | 0x05:
	case MAP_0F | 0x34:
		out->ending = TRAIL_ENDING_SYSCALL;
		break;
	case 0x6c ... 0x6f:
	case 0xa4 ... 0xa7:
	case 0xaa ... 0xaf:
	case MAP_0F | 0xa6: /* VIA's PadLock */
	case MAP_0F | 0xa7:
		out->repeats = scan->has_repeat;
		break;
	default:
		break;
	}
}

bool classify_x86_plain(bool is_64, const uint8_t *bytes, size_t size, uint64_t address,
			struct isa_class *out)
{
	struct scan scan = {.is_64 = is_64};
	if (size == 0)
		return false;
	if (size > ISA_INSTRUCTION_BYTES_MAX)
		size = ISA_INSTRUCTION_BYTES_MAX;
	memcpy(scan.bytes, bytes, size);
	take_prefixes(&scan);
	char shape = take_opcode(&scan);
	if (strchr("mBWZtr", shape))
		take_modrm(&scan, shape != 'r');
	scan.immediate_size = immediate_size(&scan, shape);
	scan.at += scan.immediate_size;
	if (shape == 'x' || scan.at > size)
		return false;
	out->length = (uint8_t)scan.at;
	classify_ending(&scan, address, out);
	return true;
}
