#include "isa/accesses.h"

#include <assert.h>
#include <string.h>

#include "isa/x86_decode.h"
#include "isa/xsave_area.h"

enum {
	DIRECTION_FLAG = 1 << 10,
	CACHE_LINE = 64,
	FXSAVE_USED = 416, /* the rest of its 512 bytes is reserved */
};

struct decoded {
	ZydisDecodedInstruction instruction;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	uint64_t address;
	const struct trail_registers *registers;
	struct isa_accesses *out;
};

static uint64_t low_bits(unsigned count)
{
	return count >= 64 ? UINT64_MAX : (UINT64_C(1) << count) - 1;
}

static int64_t sign_extend(uint64_t value, unsigned bits)
{
	return (int64_t)(value << (64 - bits)) >> (64 - bits);
}

/* The whole of the general register that holds `name`; 0 for none. */
static uint64_t general(const struct decoded *decoded, ZydisRegister name)
{
	static const uint8_t by_encoding[16] = {
		TRAIL_RAX, TRAIL_RCX, TRAIL_RDX, TRAIL_RBX, TRAIL_RSP, TRAIL_RBP,
		TRAIL_RSI, TRAIL_RDI, TRAIL_R8,	 TRAIL_R9,  TRAIL_R10, TRAIL_R11,
		TRAIL_R12, TRAIL_R13, TRAIL_R14, TRAIL_R15,
	};
	if (name == ZYDIS_REGISTER_NONE)
		return 0;
	if (name == ZYDIS_REGISTER_RIP || name == ZYDIS_REGISTER_EIP)
		return decoded->address + decoded->instruction.length;
	name = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
	return decoded->registers->general[by_encoding[ZydisRegisterGetId(name) & 15]];
}

static const uint8_t *vector(const struct decoded *decoded, ZydisRegister name)
{
	const struct trail_registers *registers = decoded->registers;
	int id = (uint8_t)ZydisRegisterGetId(name);
	/* MMX names the physical x87 registers, and st0 is the one that TOP points to. */
	if (ZydisRegisterGetClass(name) == ZYDIS_REGCLASS_MMX)
		return registers->x87[(id - (registers->x87_status >> 11)) & 7];
	return registers->vectors[id & 31];
}

/* `added` stands for the index, and wraps with the rest before the segment's base is added. */
static uint64_t linear_address(const struct decoded *decoded, const ZydisDecodedOperand *operand,
			       uint64_t added)
{
	uint64_t address =
		general(decoded, operand->mem.base) + (uint64_t)operand->mem.disp.value + added;
	address &= low_bits(decoded->instruction.address_width);
	if (operand->mem.segment == ZYDIS_REGISTER_FS)
		return address + decoded->registers->general[TRAIL_FS_BASE];
	if (operand->mem.segment == ZYDIS_REGISTER_GS)
		return address + decoded->registers->general[TRAIL_GS_BASE];
	return address;
}

/* What the instruction adds to the operand's base and displacement. */
static uint64_t index_part(const struct decoded *decoded, const ZydisDecodedOperand *operand)
{
	const ZydisDecodedOperand *second = &decoded->operands[1];
	unsigned width = decoded->instruction.operand_width;
	uint64_t index = general(decoded, operand->mem.index) * operand->mem.scale;

	switch (decoded->instruction.mnemonic) {
	case ZYDIS_MNEMONIC_XLAT:
		return general(decoded, ZYDIS_REGISTER_RAX) & 0xff;
	case ZYDIS_MNEMONIC_POP: /* its destination is found after rsp has moved */
		if (operand->mem.base == ZYDIS_REGISTER_RSP ||
		    operand->mem.base == ZYDIS_REGISTER_ESP)
			index += width / 8;
		return index;
	case ZYDIS_MNEMONIC_BT:
	case ZYDIS_MNEMONIC_BTC:
	case ZYDIS_MNEMONIC_BTR:
	case ZYDIS_MNEMONIC_BTS:
		if (second->type == ZYDIS_OPERAND_TYPE_REGISTER) {
			int64_t bit = sign_extend(general(decoded, second->reg.value), width);
			index += (uint64_t)(bit >> 3) & ~(uint64_t)(width / 8 - 1);
		}
		return index;
	default:
		return index;
	}
}

static void add(struct decoded *decoded, struct isa_access access)
{
	struct isa_accesses *out = decoded->out;
	if (access.size == 0)
		return;
	assert(out->count < ISA_ACCESSES_MAX);
	size_t at = out->count++;
	for (;
	     at > 0 && !(access.flags & ACCESS_WRITE) && (out->items[at - 1].flags & ACCESS_WRITE);
	     at--)
		out->items[at] = out->items[at - 1];
	out->items[at] = access;
}

/* `whole` has `count` elements, of which those in `mask` are touched. */
static void add_masked(struct decoded *decoded, struct isa_access whole, unsigned count,
		       uint64_t mask)
{
	uint64_t element = whole.size / count;
	for (unsigned i = 0; i < count; i++) {
		unsigned first = i;
		while (i < count && mask >> i & 1)
			i++;
		add(decoded, (struct isa_access){.address = whole.address + first * element,
						 .size = (i - first) * element,
						 .flags = whole.flags});
	}
}

/* Before AVX-512, the top bit of each element of a vector is its mask. */
static uint64_t top_bits(const uint8_t *bytes, unsigned element, unsigned count)
{
	uint64_t mask = 0;
	for (unsigned i = 0; i < count; i++)
		mask |= (uint64_t)(bytes[(i + 1) * element - 1] >> 7) << i;
	return mask;
}

static void add_vector_masked(struct decoded *decoded, struct isa_access whole, unsigned element)
{
	unsigned count = (unsigned)whole.size / element;
	const uint8_t *mask = vector(decoded, decoded->operands[1].reg.value);
	add_masked(decoded, whole, count, top_bits(mask, element, count));
}

static uint64_t evex_mask(const struct decoded *decoded)
{
	ZydisRegister name = decoded->instruction.avx.mask.reg;
	if (name < ZYDIS_REGISTER_K1 || name > ZYDIS_REGISTER_K7)
		return UINT64_MAX;
	return decoded->registers->masks[name - ZYDIS_REGISTER_K0];
}

/* Whether the manual's exception class says that masked elements are not read. */
static bool suppresses_loads(const ZydisDecodedInstruction *instruction)
{
	switch (instruction->meta.exception_class) {
	case ZYDIS_EXCEPTION_CLASS_E1NF:
	case ZYDIS_EXCEPTION_CLASS_E2NF:
	case ZYDIS_EXCEPTION_CLASS_E3NF:
	case ZYDIS_EXCEPTION_CLASS_E4NF:
	case ZYDIS_EXCEPTION_CLASS_E5NF:
	case ZYDIS_EXCEPTION_CLASS_E6NF:
	case ZYDIS_EXCEPTION_CLASS_E9NF:
	case ZYDIS_EXCEPTION_CLASS_E10NF:
	case ZYDIS_EXCEPTION_CLASS_E11NF:
		return false;
	default:
		return true;
	}
}

/* How many elements a broadcast fills; 0 if there is none. */
static unsigned broadcast_lanes(const ZydisDecodedInstruction *instruction)
{
	static const uint8_t lanes[ZYDIS_BROADCAST_MODE_MAX_VALUE + 1] = {
		[ZYDIS_BROADCAST_MODE_1_TO_2] = 2,   [ZYDIS_BROADCAST_MODE_1_TO_4] = 4,
		[ZYDIS_BROADCAST_MODE_1_TO_8] = 8,   [ZYDIS_BROADCAST_MODE_1_TO_16] = 16,
		[ZYDIS_BROADCAST_MODE_1_TO_32] = 32, [ZYDIS_BROADCAST_MODE_1_TO_64] = 64,
		[ZYDIS_BROADCAST_MODE_2_TO_4] = 4,   [ZYDIS_BROADCAST_MODE_2_TO_8] = 8,
		[ZYDIS_BROADCAST_MODE_2_TO_16] = 16, [ZYDIS_BROADCAST_MODE_4_TO_8] = 8,
		[ZYDIS_BROADCAST_MODE_4_TO_16] = 16, [ZYDIS_BROADCAST_MODE_8_TO_16] = 16,
	};
	return lanes[instruction->avx.broadcast.mode];
}

static void add_evex(struct decoded *decoded, const ZydisDecodedOperand *operand,
		     struct isa_access whole)
{
	const ZydisDecodedInstruction *instruction = &decoded->instruction;
	const ZydisDecodedOperand *first = &decoded->operands[0];
	uint64_t mask = evex_mask(decoded);
	unsigned count = operand->element_count;
	unsigned lanes = broadcast_lanes(instruction);

	if (mask == UINT64_MAX || count == 0 ||
	    (!(whole.flags & ACCESS_WRITE) && !suppresses_loads(instruction))) {
		add(decoded, whole);
		return;
	}
	if (instruction->meta.category == ZYDIS_CATEGORY_COMPRESS ||
	    instruction->meta.category == ZYDIS_CATEGORY_EXPAND) {
		mask = low_bits((unsigned)__builtin_popcountll(mask & low_bits(count)));
	} else if (lanes) {
		uint64_t needed = 0;
		for (unsigned i = 0; i < lanes; i++)
			needed |= (mask >> i & 1) << i % count;
		mask = needed;
	} else if (first->type == ZYDIS_OPERAND_TYPE_REGISTER && first->size >= 128 &&
		   first->element_count && first->element_count < count) {
		count = first->element_count; /* each result is made of several elements */
	}
	add_masked(decoded, whole, count, mask);
}

static bool has_wide_indexes(const ZydisDecodedInstruction *instruction)
{
	return instruction->opcode & 1;
}

static void add_gathered(struct decoded *decoded, const ZydisDecodedOperand *operand,
			 uint32_t flags)
{
	const ZydisDecodedInstruction *instruction = &decoded->instruction;
	bool evex = instruction->encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX;
	unsigned element = (evex ? instruction->raw.evex.W : instruction->raw.vex.W) ? 8 : 4;
	unsigned index_size = has_wide_indexes(instruction) ? 8 : 4;
	unsigned count =
		instruction->avx.vector_length / 8U / (element > index_size ? element : index_size);
	uint64_t mask =
		evex ? evex_mask(decoded)
		     : top_bits(vector(decoded, decoded->operands[2].reg.value), element, count);

	for (size_t i = 0; i < count; i++) {
		if (!(mask >> i & 1))
			continue;
		uint64_t index = 0;
		memcpy(&index, vector(decoded, operand->mem.index) + i * index_size, index_size);
		index = (uint64_t)sign_extend(index, index_size * 8) * operand->mem.scale;
		add(decoded, (struct isa_access){.address = linear_address(decoded, operand, index),
						 .size = element,
						 .flags = flags});
	}
}

static void add_string(struct decoded *decoded, struct isa_access access)
{
	const ZydisDecodedInstruction *instruction = &decoded->instruction;
	bool compares = (instruction->opcode & 0xf6) == 0xa6; /* cmps and scas */
	uint64_t count = 1;
	/* Either prefix repeats any of them. */
	for (unsigned i = 0; i < instruction->raw.prefix_count; i++)
		if ((instruction->raw.prefixes[i].value & 0xfe) == 0xf2)
			count = general(decoded, ZYDIS_REGISTER_RCX) &
				low_bits(instruction->address_width);
	if (count == 0)
		return;

	/* A count of -1 is usual with scas, so keep the range within the address space. */
	bool downward = decoded->registers->general[TRAIL_EFLAGS] & DIRECTION_FLAG;
	uint64_t room = downward ? access.address : UINT64_MAX - access.address;
	uint64_t steps = room / access.size;
	if (count > steps)
		count = steps ? steps : 1;

	access.element = (uint32_t)access.size;
	access.size *= count;
	if (compares && count > 1)
		access.flags |= ACCESS_AT_MOST;
	if (downward) {
		access.address -= access.size - access.element;
		access.flags |= ACCESS_DOWNWARD;
	}
	add(decoded, access);
}

static void add_enter(struct decoded *decoded)
{
	uint64_t word = decoded->instruction.operand_width / 8U;
	uint64_t level = decoded->operands[1].imm.value.u & 31;
	uint64_t copied = level ? (level - 1) * word : 0;
	uint64_t pushed = (level + 1) * word;
	add(decoded, (struct isa_access){.address = general(decoded, ZYDIS_REGISTER_RBP) - copied,
					 .size = copied,
					 .flags = ACCESS_READ | ACCESS_STACK});
	add(decoded, (struct isa_access){.address = general(decoded, ZYDIS_REGISTER_RSP) - pushed,
					 .size = pushed,
					 .flags = ACCESS_WRITE | ACCESS_STACK});
}

static void add_xsave(struct decoded *decoded, struct isa_access access, enum xsave_form form)
{
	uint64_t wanted = general(decoded, ZYDIS_REGISTER_RDX) << 32 |
			  (uint32_t)general(decoded, ZYDIS_REGISTER_RAX);
	access.size = xsave_area_size(wanted, form);
	access.flags |= ACCESS_AT_MOST;
	add(decoded, access);
}

static bool is_implied_stack(const ZydisDecodedOperand *operand)
{
	return operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN &&
	       operand->mem.segment == ZYDIS_REGISTER_SS;
}

static void add_stack(struct decoded *decoded, const ZydisDecodedOperand *operand, uint32_t flags)
{
	uint64_t size = operand->size / 8U;
	uint64_t top = general(decoded, operand->mem.base);
	add(decoded, (struct isa_access){.address = flags & ACCESS_WRITE ? top - size : top,
					 .size = size,
					 .flags = flags | ACCESS_STACK});
}

static void add_operand(struct decoded *decoded, const ZydisDecodedOperand *operand, uint32_t flags)
{
	const ZydisDecodedInstruction *instruction = &decoded->instruction;
	struct isa_access access = {
		.address = linear_address(decoded, operand, index_part(decoded, operand)),
		.size = operand->size / 8U,
		.flags = flags,
	};

	switch (instruction->mnemonic) {
	case ZYDIS_MNEMONIC_MASKMOVQ:
	case ZYDIS_MNEMONIC_MASKMOVDQU:
	case ZYDIS_MNEMONIC_VMASKMOVDQU:
		access.flags = ACCESS_WRITE;
		return add_vector_masked(decoded, access, 1);
	case ZYDIS_MNEMONIC_VMASKMOVPS:
	case ZYDIS_MNEMONIC_VPMASKMOVD:
		return add_vector_masked(decoded, access, 4);
	case ZYDIS_MNEMONIC_VMASKMOVPD:
	case ZYDIS_MNEMONIC_VPMASKMOVQ:
		return add_vector_masked(decoded, access, 8);
	case ZYDIS_MNEMONIC_XSAVE:
	case ZYDIS_MNEMONIC_XSAVE64:
	case ZYDIS_MNEMONIC_XSAVEOPT:
	case ZYDIS_MNEMONIC_XSAVEOPT64:
		return add_xsave(decoded, access, XSAVE_STANDARD);
	case ZYDIS_MNEMONIC_XSAVEC:
	case ZYDIS_MNEMONIC_XSAVEC64:
		return add_xsave(decoded, access, XSAVE_COMPACT);
	case ZYDIS_MNEMONIC_XRSTOR:
	case ZYDIS_MNEMONIC_XRSTOR64:
		return add_xsave(decoded, access, XSAVE_STANDARD); /* the larger form */
	case ZYDIS_MNEMONIC_FXSAVE:
	case ZYDIS_MNEMONIC_FXSAVE64:
	case ZYDIS_MNEMONIC_FXRSTOR:
	case ZYDIS_MNEMONIC_FXRSTOR64:
		access.size = FXSAVE_USED;
		break;
	case ZYDIS_MNEMONIC_CMPXCHG:
	case ZYDIS_MNEMONIC_CMPXCHG8B:
	case ZYDIS_MNEMONIC_CMPXCHG16B:
		access.flags |= ACCESS_IF_EQUAL;
		break;
	default:
		break;
	}

	if (instruction->meta.category == ZYDIS_CATEGORY_STRINGOP ||
	    instruction->meta.category == ZYDIS_CATEGORY_IOSTRINGOP)
		add_string(decoded, access);
	else if (instruction->encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX)
		add_evex(decoded, operand, access);
	else
		add(decoded, access);
}

/* These name memory, but neither take nor change its bytes. */
static bool only_names_memory(const ZydisDecodedInstruction *instruction)
{
	switch (instruction->mnemonic) {
	case ZYDIS_MNEMONIC_NOP:
	case ZYDIS_MNEMONIC_CLFLUSH:
	case ZYDIS_MNEMONIC_CLFLUSHOPT:
	case ZYDIS_MNEMONIC_CLWB:
	case ZYDIS_MNEMONIC_CLDEMOTE:
	case ZYDIS_MNEMONIC_UD0:
	case ZYDIS_MNEMONIC_UD1:
		return true;
	default:
		return instruction->meta.category == ZYDIS_CATEGORY_PREFETCH ||
		       instruction->meta.category == ZYDIS_CATEGORY_PREFETCHWT1 ||
		       instruction->meta.category == ZYDIS_CATEGORY_INTERRUPT ||
		       instruction->meta.isa_set == ZYDIS_ISA_SET_AVX512PF_512;
	}
}

static uint32_t operand_flags(const ZydisDecodedOperand *operand)
{
	if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY ||
	    (operand->mem.type != ZYDIS_MEMOP_TYPE_MEM &&
	     operand->mem.type != ZYDIS_MEMOP_TYPE_VSIB))
		return 0;
	return (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ ? ACCESS_READ : 0U) |
	       (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE ? ACCESS_WRITE : 0U);
}

bool isa_accesses(const uint8_t *bytes, size_t size, uint64_t address,
		  const struct trail_registers *registers, struct isa_accesses *out)
{
	struct decoded decoded = {.address = address, .registers = registers, .out = out};
	out->count = 0;
	if (!x86_decode(bytes, size, &decoded.instruction, decoded.operands))
		return false;

	switch (decoded.instruction.mnemonic) {
	case ZYDIS_MNEMONIC_TILELOADD:
	case ZYDIS_MNEMONIC_TILELOADDT1:
	case ZYDIS_MNEMONIC_TILESTORED:
		return false;
	case ZYDIS_MNEMONIC_ENTER:
		add_enter(&decoded);
		return true;
	case ZYDIS_MNEMONIC_CLZERO: {
		ZydisDecodedOperand line = {.mem.base = ZYDIS_REGISTER_RAX};
		uint64_t start = linear_address(&decoded, &line, 0) & ~(uint64_t)(CACHE_LINE - 1);
		add(&decoded, (struct isa_access){start, CACHE_LINE, 0, ACCESS_WRITE});
		return true;
	}
	default:
		if (only_names_memory(&decoded.instruction))
			return true;
	}

	for (unsigned i = 0; i < decoded.instruction.operand_count; i++) {
		const ZydisDecodedOperand *operand = &decoded.operands[i];
		uint32_t flags = operand_flags(operand);
		if (!flags)
			continue;
		if (operand->mem.type == ZYDIS_MEMOP_TYPE_VSIB)
			add_gathered(&decoded, operand,
				     flags & ACCESS_WRITE ? ACCESS_WRITE : flags);
		else if (is_implied_stack(operand))
			add_stack(&decoded, operand, flags);
		else
			add_operand(&decoded, operand, flags);
	}
	return true;
}

uint32_t isa_possible_accesses(const uint8_t *bytes, size_t size)
{
	struct decoded decoded;
	if (!x86_decode(bytes, size, &decoded.instruction, decoded.operands) ||
	    decoded.instruction.mnemonic == ZYDIS_MNEMONIC_ENTER)
		return ACCESS_READ | ACCESS_WRITE;
	if (decoded.instruction.mnemonic == ZYDIS_MNEMONIC_CLZERO)
		return ACCESS_WRITE;
	if (only_names_memory(&decoded.instruction))
		return 0;

	uint32_t flags = 0;
	for (unsigned i = 0; i < decoded.instruction.operand_count; i++)
		flags |= operand_flags(&decoded.operands[i]);
	return flags;
}
