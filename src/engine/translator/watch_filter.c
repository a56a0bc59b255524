#include "engine/translator/watch_filter.h"

#include <Zydis/Decoder.h>
#include <Zydis/Register.h>
#include <string.h>

#define COMPARED_BYTES_MAX 4096
#define PLANS_KEPT 2048
/* No instruction reaches further from its operand, but for the bit tests. */
#define REACH_MAX 16384

/* Decoding operands is dear, and most instructions have the bytes of an earlier one. */
static struct kept_plan {
	uint8_t bytes[INSN_BYTES_MAX];
	uint8_t length; /* 0 if it is unused */
	bool may_touch;
	struct watch_filter filter;
} plans[PLANS_KEPT];

static void mark_range(uint8_t *marks, const struct watched_range *range, uint32_t access_size)
{
	uint64_t span = range->size < WATCH_MARKS ? range->size + access_size - 1 : WATCH_MARKS;
	for (uint64_t i = 0; i < span; i++)
		marks[(range->address - (access_size - 1) + i) % WATCH_MARKS] = 1;
}

/* Those in which an access that touches the range may start. */
static void mark_lines(bool *lines, const struct watched_range *range)
{
	uint64_t first = (range->address - (WATCH_WIDEST_ACCESS - 1)) / WATCH_WIDEST_ACCESS;
	uint64_t count = range->size / WATCH_WIDEST_ACCESS + 3;
	for (uint64_t i = 0; i < count && i < WATCH_LINES; i++)
		lines[(first + i) % WATCH_LINES] = true;
}

void watch_prepare(const struct point_table *table, bool has_fs_instructions,
		   struct watch_marks *marks, struct watch *out)
{
	bool is_compared = table->range_count == 1 && table->ranges->size <= COMPARED_BYTES_MAX;
	*out = (struct watch){table, is_compared ? NULL : marks, false, has_fs_instructions};
	memset(plans, 0, sizeof(plans));
	if (!is_compared)
		memset(marks, 0, sizeof(*marks));
	for (const struct watched_range *range = table->ranges;
	     range < table->ranges + table->range_count; range++) {
		out->reads |= range->access & RANGE_READ;
		if (!is_compared)
			mark_lines(marks->lines, range);
		for (unsigned i = 0; !is_compared && i < WATCH_ACCESS_SIZES; i++) {
			if (range->access & RANGE_READ)
				mark_range(marks->at[0][i], range, 1u << i);
			mark_range(marks->at[1][i], range, 1u << i);
		}
	}
}

bool watch_may_overlap(const struct watch *watch, uint32_t address, uint32_t size)
{
	const struct point_table *table = watch->table;
	if (watch->marks && size <= WATCH_WIDEST_ACCESS &&
	    !watch->marks->lines[address / WATCH_WIDEST_ACCESS % WATCH_LINES])
		return false;
	for (const struct watched_range *range = table->ranges;
	     range < table->ranges + table->range_count; range++) {
		if (address - (uint32_t)range->address < range->size ||
		    (uint32_t)range->address - address < size)
			return true;
	}
	return false;
}

static uint8_t general_register(ZydisRegister name)
{
	ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
	if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15)
		return NO_REG;
	return (uint8_t)(whole - ZYDIS_REGISTER_RAX);
}

/* Saves decoding the operands of most instructions. */
static bool may_access(const struct watch *watch, const struct insn *insn)
{
	if (insn->kind == INSN_BRANCH || insn->kind == INSN_JUMP)
		return false;
	if (insn->modrm_at == INSN_NOWHERE)
		return true;
	if (insn->bytes[insn->modrm_at] >= 0xc0) /* push, pop, call, maskmovdqu */
		return insn->opcode == 0xff || insn->opcode == 0x8f || insn->opcode == 0xf7;
	bool has_one_byte_opcode =
		insn->modrm_at == 1 || (insn->modrm_at == 2 && (insn->bytes[0] & 0xf0) == 0x40);
	return !has_one_byte_opcode ||
	       (insn->opcode != 0x8d && (insn->opcode != 0x8b || watch->reads));
}

static bool reaches_beyond_operand(const ZydisDecodedInstruction *decoded,
				   const ZydisDecodedOperand *operands)
{
	switch (decoded->mnemonic) {
	case ZYDIS_MNEMONIC_BT:
	case ZYDIS_MNEMONIC_BTC:
	case ZYDIS_MNEMONIC_BTR:
	case ZYDIS_MNEMONIC_BTS:
		return operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER;
	case ZYDIS_MNEMONIC_POP:
		return operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY;
	case ZYDIS_MNEMONIC_ENTER:
	case ZYDIS_MNEMONIC_XLAT:
		return true;
	default:
		return false;
	}
}

/* Returns false if its address is a constant that lies elsewhere. */
static bool plan_comparison(const struct watch *watch, const struct insn *insn,
			    const ZydisDecodedOperand *memory, uint64_t next_pc,
			    struct watch_filter *out)
{
	uint32_t size = memory->size / 8u;
	uint64_t start = (uint64_t)memory->mem.disp.value + (insn->rip_relative ? next_pc : 0);
	if (memory->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN)
		start = general_register(memory->mem.base) == RSP &&
					(memory->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
				? -(uint64_t)size
				: 0;
	out->base = general_register(memory->mem.base);
	out->index = general_register(memory->mem.index);
	out->scale = memory->mem.scale;
	out->through_fs = memory->mem.segment == ZYDIS_REGISTER_FS;
	out->through_gs = memory->mem.segment == ZYDIS_REGISTER_GS;
	if (out->through_fs && !watch->has_fs_instructions)
		return true;
	out->is_conditional =
		out->base != NO_REG || out->index != NO_REG || out->through_fs || out->through_gs;
	if (!out->is_conditional)
		return watch_may_overlap(watch, (uint32_t)start, size);
	if (watch->marks) {
		bool writes = memory->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
		out->marks = watch->marks->at[writes][size > 1 ? 32 - __builtin_clz(size - 1) : 0];
		out->displacement = (uint32_t)start;
		out->detail |= WATCH_LEAVES_ADDRESS;
	} else {
		const struct watched_range *range = watch->table->ranges;
		out->displacement = (uint32_t)(start + size - 1 - range->address);
		out->span = (uint32_t)range->size + size - 1;
	}
	return true;
}

static bool plan_by_decoding(const struct watch *watch, const struct insn *insn, uint64_t next_pc,
			     struct watch_filter *out)
{
	ZydisDecoder decoder;
	ZydisDecodedInstruction decoded;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MPX, false);
	if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, insn->bytes, insn->length, &decoded,
						 operands)) ||
	    decoded.mnemonic == ZYDIS_MNEMONIC_NOP)
		return false;

	const ZydisDecodedOperand *memory = NULL;
	unsigned count = 0;
	unsigned wanted = ZYDIS_OPERAND_ACTION_MASK_WRITE |
			  (watch->reads ? ZYDIS_OPERAND_ACTION_MASK_READ : 0);
	for (unsigned i = 0; i < decoded.operand_count; i++) {
		if (operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY &&
		    (operands[i].actions & wanted)) {
			memory = &operands[i];
			count++;
		}
	}
	if (!memory)
		return false;

	bool may_be_masked =
		decoded.encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY || insn->opcode == 0xf7;
	bool has_segment = insn->through_fs || insn->through_gs;
	bool is_repeated = decoded.attributes &
			   (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE);
	*out = (struct watch_filter){
		.detail = (uint8_t)((may_be_masked || has_segment ? WATCH_NEEDS_ALL_REGISTERS : 0) |
				    (is_repeated && !has_segment && !insn->short_address
					     ? WATCH_IS_REPEATED
					     : 0)),
	};
	if (count > 1 || is_repeated || memory->mem.type == ZYDIS_MEMOP_TYPE_VSIB ||
	    memory->size < 8 || memory->size > 8 * WATCH_WIDEST_ACCESS ||
	    reaches_beyond_operand(&decoded, operands))
		return true;
	return plan_comparison(watch, insn, memory, next_pc, out);
}

static bool lies_far_away(const struct watch *watch, const struct insn *insn, uint64_t next_pc)
{
	int32_t distance;
	memcpy(&distance, insn->bytes + insn->modrm_at + 1, sizeof(distance));
	bool is_bit_test = (insn->opcode & 0xe7) == 0xa3;
	bool may_use_stack = insn->opcode == 0xff || insn->opcode == 0x8f;
	return !is_bit_test && !may_use_stack && !insn->through_fs && !insn->through_gs &&
	       !watch_may_overlap(watch, (uint32_t)next_pc + (uint32_t)distance, REACH_MAX);
}

bool watch_filter_plan(const struct watch *watch, const struct insn *insn, uint64_t next_pc,
		       struct watch_filter *out)
{
	if (!may_access(watch, insn))
		return false;
	if (insn->rip_relative)
		return !lies_far_away(watch, insn, next_pc) &&
		       plan_by_decoding(watch, insn, next_pc, out);
	/* A call's target doesn't matter. */
	uint8_t length = insn->kind == INSN_CALL && insn->bytes[0] == 0xe8 ? 1 : insn->length;
	uint32_t hash = 0;
	for (size_t i = 0; i < length; i++)
		hash = (hash ^ insn->bytes[i]) * 0x9e3779b1u;
	struct kept_plan *plan = &plans[hash / (UINT32_MAX / PLANS_KEPT + 1)];
	if (plan->length != length || memcmp(plan->bytes, insn->bytes, length) != 0) {
		memcpy(plan->bytes, insn->bytes, length);
		plan->length = length;
		plan->may_touch = plan_by_decoding(watch, insn, next_pc, &plan->filter);
	}
	*out = plan->filter;
	return plan->may_touch;
}

/* Leaves the sum in ecx, which has been borrowed but still holds the guest's value. */
static void emit_sum(struct emitter *out, const struct watch_filter *filter, uint32_t displacement)
{
	unsigned spare = filter->base == RAX || filter->index == RAX ? RDX : RAX;
	bool uses_r11 = filter->base == R11 || filter->index == R11;
	bool has_segment = filter->through_fs || filter->through_gs;
	unsigned base = filter->base == R11 ? spare : filter->base == NO_REG ? RBP : filter->base;
	unsigned index = filter->index == R11	   ? spare
			 : filter->index == NO_REG ? RSP
						   : filter->index;
	unsigned scale = filter->scale ? (unsigned)__builtin_ctz(filter->scale) : 0;
	if (uses_r11 || has_segment)
		emit_borrow(out, spare);
	if (uses_r11)
		emit_context_load(out, spare, CONTEXT_REGISTER(R11));
	EMIT(out, (uint8_t)(0x40 | index >> 3 << 1 | base >> 3), 0x8d,
	     modrm(filter->base == NO_REG ? 0 : 2, RCX, 4), modrm(scale, index, base));
	emit_32(out, displacement);

	if (filter->through_fs)
		EMIT(out, 0xf3, 0x0f, 0xae, modrm(3, 0, spare)); /* rdfsbase */
	if (filter->through_gs)
		emit_context_load(out, spare, CONTEXT_GS_BASE);
	if (has_segment)
		EMIT(out, 0x8d, modrm(0, RCX, 4), modrm(0, spare, RCX));
	if (uses_r11 || has_segment)
		emit_give_back(out, spare);
}

static void emit_lookup(struct emitter *out, struct watch_filter *filter)
{
	EMIT(out, 0x0f, 0xb7, 0xc9); /* movzwl %cx, %ecx */
	EMIT(out, 0x0f, 0xb6, 0x89); /* movzbl marks(%rcx), %ecx */
	emit_32(out, (uint32_t)(uintptr_t)filter->marks);
	emit_jump_padding(out, 2);
	EMIT(out, 0xe3, 0); /* jrcxz */
	filter->misses[0] = filter->misses[1] = out->at;

	emit_give_back(out, RCX);
	emit_sum(out, filter, filter->displacement);
	emit_context_store(out, RCX, CONTEXT_PC);
}

/* The first test asks whether the sum is small, and the second whether it is below the span. */
static void emit_comparison(struct emitter *out, struct watch_filter *filter)
{
	if (filter->span <= 256)
		EMIT(out, 0xb1, 0); /* mov $0, %cl */
	else
		EMIT(out, 0x66, 0xb9, 0, 0); /* mov $0, %cx */
	emit_jump_padding(out, 4);
	EMIT(out, 0xe3, 2, 0xeb, 0); /* jrcxz over a jmp */
	filter->misses[0] = out->at;

	emit_give_back(out, RCX);
	emit_sum(out, filter, filter->displacement - filter->span);
	EMIT(out, 0x0f, 0xc9, 0x0f, 0xb6, 0xc9, 0xe3, 0); /* bswap %ecx; movzbl %cl, %ecx; jrcxz */
	filter->misses[1] = out->at;
}

/* Only jrcxz tests a value and leaves the flags alone. */
void watch_filter_open(struct emitter *out, struct watch_filter *filter)
{
	if (!filter->is_conditional)
		return;
	emit_borrow(out, RCX);
	emit_sum(out, filter, filter->displacement);
	(filter->marks ? emit_lookup : emit_comparison)(out, filter);
	emit_give_back(out, RCX);
}

void watch_filter_close(struct emitter *out, const struct watch_filter *filter)
{
	if (!filter->is_conditional)
		return;
	for (unsigned i = 0; i < 2; i++)
		filter->misses[i][-1] = (uint8_t)(out->at - filter->misses[i]);
	emit_give_back(out, RCX);
}
