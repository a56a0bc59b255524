#include "engine/translator/shapes.h"

#define PREFIX_CLASSES 4
#define ESCAPED 0x100
#define REX_W 8
#define REX_R 4
#define REX_X 2
#define REX_B 1
#define R11_LOW_BITS (R11 & 7)

/* A shape is its kind in the high half, and in the low half its immediate's size plus 1; or 0. */
struct opcode_shapes {
	uint8_t without_modrm;
	uint8_t by_modrm[16]; /* by whether the operand is a register, and the reg field */
};

static struct opcode_shapes known[PREFIX_CLASSES][2][2 * ESCAPED];

/* At most one of the prefixes 66, f2 and f3, then perhaps REX, and an opcode of one or two bytes.
 */
struct head {
	struct opcode_shapes *shapes;
	unsigned opcode;
	uint8_t rex;
	uint8_t rex_at;
	uint8_t size;
};

static inline struct head read_head(const uint8_t *bytes)
{
	unsigned prefix = bytes[0] == 0x66 ? 1 : (bytes[0] & 0xfe) == 0xf2 ? bytes[0] & 3 : 0;
	struct head head = {.rex_at = INSN_NOWHERE, .size = prefix != 0};
	if ((bytes[head.size] & 0xf0) == 0x40) {
		head.rex_at = head.size++;
		head.rex = bytes[head.rex_at];
	}
	head.opcode = bytes[head.size++];
	if (head.opcode == 0x0f)
		head.opcode = ESCAPED | bytes[head.size++];
	head.shapes = &known[prefix][!!(head.rex & REX_W)][head.opcode];
	return head;
}

static uint8_t *shape_for(struct opcode_shapes *shapes, uint8_t modrm)
{
	return &shapes->by_modrm[(modrm >= 0xc0 ? 8 : 0) | (modrm >> 3 & 7)];
}

/* False where the byte is no opcode, or where more than the shape decides what it means. */
static bool is_regular(unsigned opcode, uint8_t next)
{
	switch (opcode) {
	case 0x26:
	case 0x2e:
	case 0x36:
	case 0x3e:
	case 0x40 ... 0x4f:
	case 0x62:
	case 0x64 ... 0x67:
	case 0x8f:
	case 0xc4:
	case 0xc5:
	case 0xcd:
	case 0xd8 ... 0xdf:
	case 0xf0:
	case 0xf2:
	case 0xf3:
	case ESCAPED | 0x01:
	case ESCAPED | 0x0f:
	case ESCAPED | 0x1f: /* a no-op with one particular address is a request to the runtime */
	case ESCAPED | 0x20 ... ESCAPED | 0x23:
	case ESCAPED | 0x38:
	case ESCAPED | 0x3a:
	case ESCAPED | 0xa6:
	case ESCAPED | 0xa7:
	case ESCAPED | 0xae:
		return false;
	case 0xc6:
	case 0xc7:
		return (next >> 3 & 7) == 0;
	default:
		return true;
	}
}

void shapes_learn(const struct insn *insn)
{
	struct head head = read_head(insn->bytes);
	uint8_t next = insn->bytes[head.size];
	if (!is_regular(head.opcode, next) || insn->kind > 15)
		return;
	bool has_modrm = insn->modrm_at != INSN_NOWHERE;
	unsigned tail = (unsigned)(insn->length - (has_modrm ? insn->tail_at : head.size));
	*(has_modrm ? shape_for(head.shapes, next) : &head.shapes->without_modrm) =
		(uint8_t)((unsigned)insn->kind << 4 | (tail + 1));
}

/* Returns the REX bits that would make one of its fields r11. */
static unsigned read_address(const uint8_t *bytes, struct insn *insn)
{
	unsigned mode = bytes[insn->modrm_at] >> 6;
	unsigned base = bytes[insn->modrm_at] & 7;
	unsigned r11_by = (bytes[insn->modrm_at] >> 3 & 7) == R11_LOW_BITS ? REX_R : 0;
	unsigned end = insn->modrm_at + 1u;
	insn->rip_relative = mode == 0 && base == RBP;
	if (mode != 3 && base == RSP) {
		r11_by |= (bytes[end] >> 3 & 7) == R11_LOW_BITS ? REX_X : 0;
		base = bytes[end++] & 7;
	}
	end += mode == 1 ? 1 : mode == 2 || (mode == 0 && base == RBP) ? 4 : 0;
	insn->tail_at = (uint8_t)end;
	return r11_by | (base == R11_LOW_BITS ? REX_B : 0);
}

static int32_t read_immediate(const uint8_t *bytes, unsigned size)
{
	int32_t value;
	__builtin_memcpy(&value, bytes, sizeof(value));
	return size == 1 ? (int8_t)value : size == 2 ? (uint16_t)value : size == 4 ? value : 0;
}

bool shapes_decode(const uint8_t *bytes, struct insn *out)
{
	struct head head = read_head(bytes);
	bool has_modrm = !head.shapes->without_modrm;
	uint8_t shape =
		has_modrm ? *shape_for(head.shapes, bytes[head.size]) : head.shapes->without_modrm;
	if (!shape)
		return false;

	*out = (struct insn){
		.bytes = bytes,
		.kind = shape >> 4,
		.opcode = (uint8_t)head.opcode,
		.modrm_at = has_modrm ? head.size : INSN_NOWHERE,
		.extension_at = head.rex_at,
	};
	unsigned r11_by = has_modrm			      ? read_address(bytes, out)
			  : (head.opcode & 7) == R11_LOW_BITS ? REX_B
							      : 0;
	unsigned tail_at = has_modrm ? out->tail_at : head.size;
	unsigned tail = (shape & 15u) - 1;
	out->length = (uint8_t)(tail_at + tail);
	if (out->kind != INSN_PLAIN)
		out->immediate = read_immediate(bytes + tail_at, tail);
	return !(head.rex & r11_by);
}
