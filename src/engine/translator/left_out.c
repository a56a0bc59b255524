#include "engine/translator/left_out.h"

#include "isa/stack_pointer.h"

_Static_assert(BLOCK_INSNS_MAX < FOOTPRINT_TAG, "a run must not look like a footprint");

bool left_out_is_quiet(const struct block_source *source, const struct insn *insns, uint32_t count)
{
	if (source->probed || source->near_probes)
		return false;
	uint64_t pc = source->pc;
	for (const struct insn *insn = insns; insn < insns + count; insn++) {
		pc += insn->length;
		if (insn->kind >= INSN_BRANCH && insn->kind < INSN_CALL &&
		    !left_out_includes(source, pc + (uint64_t)(int64_t)insn->immediate))
			return false;
	}
	return insns[count - 1].kind >= INSN_JUMP || left_out_includes(source, pc);
}

/* The lazy resolver looks like longjmp, but only it ends with `jmp *%r11`. */
static bool leaps(const struct block_source *source, const struct translation *made)
{
	static const uint8_t jump_r11[] = {0x41, 0xff, 0xe3};
	if (made->ending != TRAIL_ENDING_INDIRECT_JUMP || made->size < sizeof(jump_r11) ||
	    !__builtin_memcmp(source->bytes + made->size - sizeof(jump_r11), jump_r11,
			      sizeof(jump_r11)))
		return false;
	uint8_t lengths[BLOCK_INSNS_MAX];
	for (uint32_t i = 0; i < made->count; i++)
		lengths[i] = made->ops[i].length;
	return isa_may_load_stack_pointer(&(struct trail_block){.bytes = source->bytes,
								.lengths = lengths,
								.count = (uint8_t)made->count,
								.isa = TRAIL_ISA_X86_64});
}

uint32_t left_out_footprint(const struct block_source *source, const struct translation *block)
{
	return footprint_word(source->number, block->ending) |
	       (leaps(source, block) ? FOOTPRINT_LEAPT : 0);
}
