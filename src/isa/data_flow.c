#include "isa/data_flow.h"

#include <string.h>
#include <strings.h>

#include "base/array.h"
#include "isa/x86_decode.h"

#define XMM_BYTES 16
#define ZMM_BYTES 64

struct decoded {
	ZydisDecodedInstruction insn;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

/* The size is 0 for other kinds of register. */
static struct isa_slice slice_of(ZydisRegister name)
{
	static const uint8_t by_encoding[] = {TRAIL_RAX, TRAIL_RCX, TRAIL_RDX, TRAIL_RBX,
					      TRAIL_RSP, TRAIL_RBP, TRAIL_RSI, TRAIL_RDI};
	ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
	uint8_t size = (uint8_t)(ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, name) / 8);
	if (name >= ZYDIS_REGISTER_K0 && name <= ZYDIS_REGISTER_K7)
		return (struct isa_slice){(uint8_t)(SLICE_MASKS + name - ZYDIS_REGISTER_K0), 0, 8};
	if (whole >= ZYDIS_REGISTER_ZMM0 && whole <= ZYDIS_REGISTER_ZMM31)
		return (struct isa_slice){(uint8_t)(SLICE_VECTORS + whole - ZYDIS_REGISTER_ZMM0), 0,
					  size};
	if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15)
		return (struct isa_slice){0};
	uint8_t number = (uint8_t)(whole - ZYDIS_REGISTER_RAX);
	return (struct isa_slice){number < ARRAY_LENGTH(by_encoding) ? by_encoding[number] : number,
				  name >= ZYDIS_REGISTER_AH && name <= ZYDIS_REGISTER_BH, size};
}

bool isa_slice_parse(const char *name, struct isa_slice *out)
{
	for (ZydisRegister reg = ZYDIS_REGISTER_AL; reg <= ZYDIS_REGISTER_MAX_VALUE; reg++) {
		if (slice_of(reg).size && strcasecmp(ZydisRegisterGetString(reg), name) == 0) {
			*out = slice_of(reg);
			return true;
		}
	}
	return false;
}

const char *isa_slice_name(struct isa_slice slice, bool *is_whole)
{
	for (ZydisRegister reg = ZYDIS_REGISTER_AL; reg <= ZYDIS_REGISTER_MAX_VALUE; reg++) {
		struct isa_slice named = slice_of(reg);
		if (named.size && named.reg == slice.reg && named.offset <= slice.offset &&
		    named.offset + named.size >= slice.offset + slice.size) {
			*is_whole = named.size == slice.size;
			return ZydisRegisterGetString(reg);
		}
	}
	*is_whole = true;
	return "?";
}

static bool overlap(struct isa_slice a, struct isa_slice b)
{
	return a.reg == b.reg && a.offset < b.offset + b.size && b.offset < a.offset + a.size;
}

static struct isa_slice register_of(const ZydisDecodedOperand *operand)
{
	return operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? slice_of(operand->reg.value)
							    : (struct isa_slice){0};
}

/* The operand by which it writes the slice, or NULL. */
static const ZydisDecodedOperand *writer_of(const struct decoded *decoded, struct isa_slice slice)
{
	for (size_t i = 0; i < decoded->insn.operand_count; i++) {
		const ZydisDecodedOperand *operand = &decoded->operands[i];
		struct isa_slice written = register_of(operand);
		bool clears_rest =
			written.reg < SLICE_VECTORS
				? written.size == sizeof(uint32_t)
				: written.size && decoded->insn.encoding !=
							  ZYDIS_INSTRUCTION_ENCODING_LEGACY;
		written.size = clears_rest ? ZMM_BYTES : written.size;
		if ((operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) && overlap(written, slice))
			return operand;
	}
	return NULL;
}

bool isa_writes_slice(const uint8_t *bytes, size_t size, struct isa_slice slice)
{
	struct decoded decoded;
	if (!x86_decode(bytes, size, &decoded.insn, decoded.operands))
		return false;
	bool is_low_vector = slice.reg >= SLICE_VECTORS && slice.reg < SLICE_VECTORS + 16;
	switch (decoded.insn.mnemonic) {
	case ZYDIS_MNEMONIC_VZEROUPPER:
		return is_low_vector && slice.offset + slice.size > XMM_BYTES;
	case ZYDIS_MNEMONIC_VZEROALL:
		return is_low_vector;
	case ZYDIS_MNEMONIC_FXRSTOR:
	case ZYDIS_MNEMONIC_FXRSTOR64:
		return is_low_vector && slice.offset < XMM_BYTES;
	case ZYDIS_MNEMONIC_XRSTOR:
	case ZYDIS_MNEMONIC_XRSTOR64:
		return slice.reg >= SLICE_VECTORS;
	default:
		break;
	}
	/* Zydis leaves the pointers out of what these two write. */
	uint8_t operation = decoded.insn.opcode & 0xfe;
	if (decoded.insn.meta.category == ZYDIS_CATEGORY_STRINGOP &&
	    ((slice.reg == TRAIL_RDI && (operation == 0xa6 || operation == 0xae)) ||
	     (slice.reg == TRAIL_RSI && operation == 0xa6)))
		return true;
	return writer_of(&decoded, slice) != NULL;
}

static bool condition_holds(uint8_t condition, uint64_t flags)
{
	bool carry = flags & 1, parity = flags >> 2 & 1, zero = flags >> 6 & 1;
	bool sign = flags >> 7 & 1, overflow = flags >> 11 & 1;
	const bool tests[] = {overflow,
			      carry,
			      zero,
			      carry || zero,
			      sign,
			      parity,
			      sign != overflow,
			      zero || sign != overflow};
	return tests[condition >> 1 & 7] != (condition & 1);
}

static bool is_named(const struct decoded *decoded, const char *const *parts)
{
	for (; *parts; parts++) {
		if (strstr(ZydisMnemonicGetString(decoded->insn.mnemonic), *parts))
			return true;
	}
	return false;
}

#define IS_NAMED(decoded, ...) is_named(decoded, (const char *const[]){__VA_ARGS__, NULL})

static enum isa_flow_kind kind_of(const struct decoded *decoded)
{
	switch (decoded->insn.mnemonic) {
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_INC:
	case ZYDIS_MNEMONIC_DEC:
	case ZYDIS_MNEMONIC_LEA:
	case ZYDIS_MNEMONIC_SUB:
		return FLOW_ADJUSTS;
	case ZYDIS_MNEMONIC_AND:
		return decoded->operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
				       decoded->operands[1].imm.value.s < 0
			       ? FLOW_ADJUSTS
			       : FLOW_MAKES;
	default:
		break;
	}
	if (IS_NAMED(decoded, "movmsk", "movbe", "pushf"))
		return FLOW_MAKES;
	if (decoded->insn.avx.mask.reg > ZYDIS_REGISTER_K0 && IS_NAMED(decoded, "mov"))
		return FLOW_PERMUTES;
	if (IS_NAMED(decoded, "broadcast", "dup", "unpck", "shuf", "perm", "alignr", "blend",
		     "insr", "insert", "pextr", "extract", "gather", "scatter", "maskmov", "pmov",
		     "lldq", "rldq", "movhl"))
		return FLOW_PERMUTES;
	return decoded->insn.meta.category == ZYDIS_CATEGORY_POP ||
			       IS_NAMED(decoded, "mov", "push", "xchg", "lddqu", "stos", "lods",
					"leave", "cdqe")
		       ? FLOW_COPIES
		       : FLOW_MAKES;
}

static void add_source(struct isa_flow *flow, struct isa_slice slice)
{
	if (flow->count < ARRAY_LENGTH(flow->sources))
		flow->sources[flow->count++] = (struct isa_source){slice, 0};
}

static void add_operand(struct isa_flow *flow, const ZydisDecodedOperand *operand)
{
	if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY || register_of(operand).size)
		add_source(flow, register_of(operand));
}

static void list_adjusted(const struct decoded *decoded, struct isa_flow *flow)
{
	const ZydisDecodedOperand *operands = decoded->operands;
	flow->width = (uint8_t)(operands[0].size / 8);
	if (decoded->insn.mnemonic == ZYDIS_MNEMONIC_LEA) {
		if (slice_of(operands[1].mem.base).size)
			add_source(flow, slice_of(operands[1].mem.base));
		if (operands[1].mem.scale == 1 && slice_of(operands[1].mem.index).size)
			add_source(flow, slice_of(operands[1].mem.index));
	} else if (!overlap(register_of(&operands[0]), register_of(&operands[1]))) {
		add_operand(flow, &operands[0]);
		if (decoded->insn.mnemonic == ZYDIS_MNEMONIC_ADD)
			add_operand(flow, &operands[1]);
	}
}

/* Where the value alone could not tell, as with zeros. */
static void place_sources(const struct decoded *decoded, struct isa_flow *flow)
{
	const ZydisDecodedOperand *operands = decoded->operands;
	size_t visible = decoded->insn.operand_count_visible;
	const ZydisDecodedOperand *last = &operands[visible ? visible - 1 : 0];
	bool stores = operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY;
	if (stores && IS_NAMED(decoded, "movhp")) {
		flow->sources[0].lands_at = -8;
	} else if (IS_NAMED(decoded, "punpcklqdq", "unpcklpd", "movlhps", "movhp")) {
		flow->count = 0;
		add_operand(flow, last - 1);
		add_operand(flow, last);
		flow->sources[0].slice.size = 8;
		flow->sources[1].lands_at = 8;
	} else if (IS_NAMED(decoded, "pextr", "extract")) {
		unsigned size = operands[0].size / 8u;
		flow->sources[0].lands_at = (int8_t) - (int)(last->imm.value.u * size % ZMM_BYTES);
	} else if (IS_NAMED(decoded, "pinsr", "vinserti", "vinsertf")) {
		unsigned size = last[-1].size / 8u;
		flow->count = 0;
		add_operand(flow, last - 1);
		add_operand(flow, last - 2);
		flow->sources[0].lands_at = (int8_t)(last->imm.value.u * size % ZMM_BYTES);
	}
}

static void list_copied(const struct decoded *decoded, const ZydisDecodedOperand *destination,
			struct isa_flow *flow)
{
	ZydisInstructionCategory category = decoded->insn.meta.category;
	bool has_pointers = category == ZYDIS_CATEGORY_STRINGOP ||
			    category == ZYDIS_CATEGORY_PUSH || category == ZYDIS_CATEGORY_POP ||
			    decoded->insn.mnemonic == ZYDIS_MNEMONIC_LEAVE;
	for (size_t i = 0; i < decoded->insn.operand_count; i++) {
		const ZydisDecodedOperand *operand = &decoded->operands[i];
		struct isa_slice slice = register_of(operand);
		bool is_pointer = has_pointers && slice.size && slice.reg != TRAIL_RAX &&
				  operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN;
		if (operand != destination && !is_pointer &&
		    operand->encoding != ZYDIS_OPERAND_ENCODING_MASK &&
		    (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ))
			add_operand(flow, operand);
	}
	if (register_of(destination).reg >= SLICE_VECTORS &&
	    (destination->actions != ZYDIS_OPERAND_ACTION_WRITE ||
	     destination->size < 8 * XMM_BYTES))
		add_operand(flow, destination);
	place_sources(decoded, flow);
}

static const ZydisDecodedOperand *memory_operand(const struct decoded *decoded, unsigned actions)
{
	for (size_t i = 0; i < decoded->insn.operand_count; i++) {
		const ZydisDecodedOperand *operand = &decoded->operands[i];
		if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && (operand->actions & actions))
			return operand;
	}
	return NULL;
}

/* As push does rsp, and movs does rdi. */
static bool steps_pointer(const struct decoded *decoded, const ZydisDecodedOperand *destination)
{
	uint8_t reg = register_of(destination).reg;
	if (destination->visibility != ZYDIS_OPERAND_VISIBILITY_HIDDEN)
		return false;
	return reg == TRAIL_RSP || (decoded->insn.meta.category == ZYDIS_CATEGORY_STRINGOP &&
				    (reg == TRAIL_RSI || reg == TRAIL_RDI));
}

void isa_flow(const uint8_t *bytes, size_t size, const struct trail_registers *before,
	      const struct isa_slice *target, struct isa_flow *out)
{
	struct decoded decoded;
	*out = (struct isa_flow){FLOW_MAKES};
	if (!x86_decode(bytes, size, &decoded.insn, decoded.operands))
		return;
	const ZydisDecodedOperand *destination =
		target ? writer_of(&decoded, *target)
		       : memory_operand(&decoded, ZYDIS_OPERAND_ACTION_MASK_WRITE);
	if (!destination)
		return;
	out->kind = kind_of(&decoded);
	if (steps_pointer(&decoded, destination)) {
		*out = (struct isa_flow){FLOW_ADJUSTS, .width = 8};
		add_source(out, decoded.insn.mnemonic == ZYDIS_MNEMONIC_LEAVE
					? slice_of(ZYDIS_REGISTER_RBP)
					: register_of(destination));
	} else if (decoded.insn.meta.category == ZYDIS_CATEGORY_CMOV) {
		bool moves = condition_holds(decoded.insn.opcode, before->general[TRAIL_EFLAGS]);
		add_operand(out, &decoded.operands[moves]);
	} else if (out->kind == FLOW_ADJUSTS) {
		list_adjusted(&decoded, out);
	} else if (out->kind != FLOW_MAKES) {
		list_copied(&decoded, destination, out);
	}
}

void isa_address_registers(const uint8_t *bytes, size_t size, bool of_write, struct isa_slice *base,
			   struct isa_slice *index)
{
	struct decoded decoded;
	const ZydisDecodedOperand *memory =
		x86_decode(bytes, size, &decoded.insn, decoded.operands)
			? memory_operand(&decoded, of_write ? ZYDIS_OPERAND_ACTION_MASK_WRITE
							    : ZYDIS_OPERAND_ACTION_MASK_READ)
			: NULL;
	*base = memory ? slice_of(memory->mem.base) : (struct isa_slice){0};
	*index = memory && memory->mem.type != ZYDIS_MEMOP_TYPE_VSIB ? slice_of(memory->mem.index)
								     : (struct isa_slice){0};
}

bool isa_branch_register(const uint8_t *bytes, size_t size, struct isa_slice *out)
{
	struct decoded decoded;
	if (!x86_decode(bytes, size, &decoded.insn, decoded.operands) ||
	    (decoded.insn.mnemonic != ZYDIS_MNEMONIC_JMP &&
	     decoded.insn.mnemonic != ZYDIS_MNEMONIC_CALL))
		return false;
	*out = register_of(&decoded.operands[0]);
	return out->size != 0;
}

bool isa_runs_anywhere(const uint8_t *bytes, size_t size)
{
	struct decoded decoded;
	return x86_decode(bytes, size, &decoded.insn, decoded.operands) &&
	       !(decoded.insn.attributes & ZYDIS_ATTRIB_IS_RELATIVE) &&
	       decoded.insn.meta.isa_set != ZYDIS_ISA_SET_X87;
}
