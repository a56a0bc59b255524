#include "engine/translator/relocate.h"

#define PREFIX_FS 0x64
#define PREFIX_GS 0x65
#define PREFIX_DS 0x3e
#define PREFIX_SHORT_ADDRESS 0x67

static uint64_t rip_relative_target(const struct insn *insn, uint64_t next_pc)
{
	int32_t distance;
	__builtin_memcpy(&distance, insn->bytes + insn->modrm_at + 1, sizeof(distance));
	return next_pc + (uint64_t)(int64_t)distance;
}

static bool is_legacy_prefix(uint8_t byte)
{
	return (byte & 0xe7) == 0x26 || (byte & 0xfc) == 0x64 || (byte & 0xf0) == 0x40 ||
	       byte == 0xf0 || byte == 0xf2 || byte == 0xf3;
}

/* Everything before the memory operand, for an operand that names only the first eight registers.
 */
static void emit_head(struct emitter *out, const struct insn *insn, unsigned rm)
{
	uint8_t *copy = out->at;
	emit_bytes(out, insn->bytes, insn->modrm_at);
	if (insn->extension_at != INSN_NOWHERE && insn->inverted_extension)
		copy[insn->extension_at] |= 0x60;
	else if (insn->extension_at != INSN_NOWHERE)
		copy[insn->extension_at] &= 0xfc;
	for (unsigned i = 0; insn->through_gs && is_legacy_prefix(copy[i]); i++) {
		if (copy[i] == PREFIX_GS || copy[i] == PREFIX_FS)
			copy[i] = PREFIX_DS;
	}
	EMIT(out, modrm(0, insn->bytes[insn->modrm_at] >> 3, rm));
}

static void emit_tail(struct emitter *out, const struct insn *insn)
{
	emit_bytes(out, insn->bytes + insn->tail_at, (size_t)(insn->length - insn->tail_at));
}

/* No instruction with a ModRM memory operand uses more than four of these. */
static unsigned free_register(uint32_t used)
{
	const uint32_t candidates = 1 << RAX | 1 << RCX | 1 << RDX | 1 << RBX | 1 << RSI | 1 << RDI;
	return (unsigned)__builtin_ctz(candidates & ~used);
}

/* lea displacement(base, index, scale), %reg */
static void emit_address(struct emitter *out, unsigned reg, const struct operands *operands)
{
	bool has_base = operands->base != NO_REG;
	unsigned base = has_base ? operands->base : RBP;
	unsigned index = operands->index != NO_REG ? operands->index : RSP;
	unsigned scale = operands->scale ? (unsigned)__builtin_ctz(operands->scale) : 0;
	EMIT(out, (uint8_t)(0x48 | index >> 3 << 1 | base >> 3), 0x8d,
	     modrm(has_base ? 2 : 0, reg, 4), modrm(scale, index, base));
	emit_32(out, (uint32_t)operands->displacement);
}

/* The general way: work the address out in a borrowed register. */
static struct relocated relocate_through_register(struct emitter *out, const struct insn *insn,
						  uint64_t next_pc)
{
	struct operands operands;
	decode_operands(insn, &operands);
	unsigned address = free_register(operands.used);
	emit_borrow(out, address);
	if (insn->rip_relative)
		emit_constant(out, address, rip_relative_target(insn, next_pc));
	else
		emit_address(out, address, &operands);

	if (insn->through_gs) {
		unsigned base = free_register(operands.used | 1u << address);
		emit_borrow(out, base);
		emit_context_load(out, base, CONTEXT_GS_BASE);
		EMIT(out, 0x48, 0x8d, modrm(0, address, 4), modrm(0, base, address));
		emit_give_back(out, base);
	}

	struct relocated result = {out->at, 1u << address};
	emit_head(out, insn, address);
	emit_tail(out, insn);
	emit_give_back(out, address);
	return result;
}

struct relocated relocate_insn(struct emitter *out, const struct insn *insn, uint64_t next_pc)
{
	struct relocated result = {out->at, 0};
	if (!insn->rip_relative && !insn->through_gs) {
		emit_bytes(out, insn->bytes, insn->length);
		return result;
	}
	if (insn->through_gs || insn->short_address)
		return relocate_through_register(out, insn, next_pc);

	uint64_t target = rip_relative_target(insn, next_pc);
	uint64_t distance = target - ((uintptr_t)out->at + insn->length);
	if (fits_32(distance)) {
		emit_bytes(out, insn->bytes, insn->modrm_at + 1u);
		emit_32(out, (uint32_t)distance);
	} else if (fits_32(target) && insn->length < INSN_BYTES_MAX) {
		emit_head(out, insn, 4);
		EMIT(out, 0x25);
		emit_32(out, (uint32_t)target);
	} else {
		return relocate_through_register(out, insn, next_pc);
	}
	emit_tail(out, insn);
	return result;
}

struct relocated relocate_target_load(struct emitter *out, const struct insn *insn,
				      uint64_t next_pc)
{
	uint8_t bytes[INSN_BYTES_MAX];
	struct emitter load = {bytes};
	struct insn move = *insn;
	if (insn->through_fs || insn->through_gs)
		EMIT(&load, insn->through_fs ? PREFIX_FS : PREFIX_GS);
	if (insn->short_address)
		EMIT(&load, PREFIX_SHORT_ADDRESS);

	uint8_t extension =
		insn->extension_at == INSN_NOWHERE ? 0 : insn->bytes[insn->extension_at];
	move.extension_at = (uint8_t)(load.at - bytes);
	move.modrm_at = (uint8_t)(move.extension_at + 2);
	EMIT(&load, (uint8_t)(0x48 | (extension & 3)), 0x8b, insn->bytes[insn->modrm_at] & 0xc7);
	emit_bytes(&load, insn->bytes + insn->modrm_at + 1,
		   (size_t)(insn->length - insn->modrm_at - 1));

	move.bytes = bytes;
	move.length = move.tail_at = (uint8_t)(load.at - bytes);
	return relocate_insn(out, &move, next_pc);
}
