#include "extract/counter_sites.h"

#include <math.h>

#include "isa/classify.h"
#include "isa/data_flow.h"

#define JUMP_BYTES 5
#define COUNTS_IN_TRAP 1000

static bool can_move(const uint8_t *bytes, size_t size)
{
	struct isa_class class;
	return isa_classify(TRAIL_ISA_X86_64, bytes, size, 0, &class) &&
	       class.ending == TRAIL_ENDING_NONE && isa_runs_anywhere(bytes, size);
}

/* Nothing may jump into the middle, which shows as an instruction that runs more often. */
uint32_t counter_site_size(const struct run_piece *piece, uint32_t index,
			   const struct address_totals *totals, double slack)
{
	const struct trail_block *block = piece->block;
	uint64_t address = run_piece_address(piece, index);
	uint32_t size = 0;
	for (index += piece->first; size < JUMP_BYTES; size += block->lengths[index++]) {
		if (block->isa != TRAIL_ISA_X86_64 || index == block->count ||
		    fabs(address_totals_get(totals, address + size) -
			 address_totals_get(totals, address)) > slack ||
		    !can_move(block->bytes + (address - block->address) + size,
			      block->lengths[index]))
			return 0;
	}
	return size;
}

double counter_site_cost(double passes, bool has_counter)
{
	return has_counter && passes > COUNTED_PASSES_MIN
		       ? 2 * COUNTED_PASSES_MIN + passes / COUNTS_IN_TRAP
		       : 2 * passes;
}
