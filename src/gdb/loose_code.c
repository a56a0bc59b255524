#include "gdb/loose_code.h"

#include <inttypes.h>
#include <sys/param.h>

#include "analysis/stack_pieces.h"
#include "base/array.h"
#include "gdb/flow_walk.h"
#include "trail/search.h"

/* A list of ranges runs on over smaller holes, to stay short. */
#define LISTED_HOLE_MAX 4096u

bool loose_code_add(struct loose_code *loose, uint32_t space, uint32_t number,
		    const struct trail_block *block)
{
	if (!ARRAY_RESERVE(loose->blocks, loose->capacity, loose->count + 1))
		return false;
	loose->blocks[loose->count++] = (struct loose_block){
		.address = block->address, .space = space, .number = number, .size = block->size};
	return true;
}

static int compare_blocks(const void *left, const void *right)
{
	const struct loose_block *a = left;
	const struct loose_block *b = right;
	if (a->address != b->address)
		return COMPARE(a->address, b->address);
	return a->space != b->space ? COMPARE(a->space, b->space) : COMPARE(a->number, b->number);
}

void loose_code_finish(struct loose_code *loose)
{
	if (loose->count)
		qsort(loose->blocks, loose->count, sizeof(*loose->blocks), compare_blocks);
	size_t kept = 0;
	uint64_t reach = 0;
	for (size_t i = 0; i < loose->count; i++) {
		struct loose_block block = loose->blocks[i];
		block.reach = reach = MAX(reach, block.address + block.size);
		if (!kept || compare_blocks(&block, &loose->blocks[kept - 1]) != 0)
			loose->blocks[kept++] = block;
	}
	loose->count = kept;
}

void loose_code_release(struct loose_code *loose)
{
	space_code_close(loose->code);
	free(loose->blocks);
}

static size_t blocks_through(const struct loose_code *loose, uint64_t address)
{
	return COUNT_LEADING(loose->count, loose->blocks[i].address <= address);
}

uint64_t loose_code_distance(const struct loose_code *loose, uint64_t address)
{
	size_t through = blocks_through(loose, address);
	if (through && loose->blocks[through - 1].reach > address)
		return 0;
	return through < loose->count ? loose->blocks[through].address - address : UINT64_MAX;
}

/* NULL if it is damaged. It lasts until the next call. */
static const struct trail_block *block_of(struct loose_code *loose, const struct loose_block *entry)
{
	const struct trail_block *block = NULL;
	struct trail_error *err = flow_enter_space(loose->trail, &loose->code, entry->space);
	if (!err)
		err = space_code_block(loose->code, entry->number, &block);
	trail_error_destroy(err);
	return block;
}

bool loose_code_read_byte(struct loose_code *loose, uint64_t address, uint8_t *out)
{
	int agreed = -1;
	for (size_t i = blocks_through(loose, address); i-- && loose->blocks[i].reach > address;) {
		const struct loose_block *entry = &loose->blocks[i];
		if (address - entry->address >= entry->size)
			continue;
		const struct trail_block *block = block_of(loose, entry);
		int byte = block ? block->bytes[address - entry->address] : -1;
		if (byte < 0 || (agreed >= 0 && byte != agreed))
			return false;
		agreed = byte;
	}
	if (agreed >= 0)
		*out = (uint8_t)agreed;
	return agreed >= 0;
}

void loose_code_put_range(struct rsp_buffer *out, uint64_t address, uint64_t size)
{
	rsp_printf(out, "<memory start=\"0x%" PRIx64 "\" length=\"0x%" PRIx64 "\"/>\n", address,
		   size);
}

void loose_code_list(const struct loose_code *loose, struct rsp_buffer *out)
{
	for (size_t first = 0, i = 0; i < loose->count; i++) {
		uint64_t reach = loose->blocks[i].reach;
		if (i + 1 < loose->count && loose->blocks[i + 1].address <= reach + LISTED_HOLE_MAX)
			continue;
		loose_code_put_range(out, loose->blocks[first].address,
				     reach - loose->blocks[first].address);
		first = i + 1;
	}
}

void loose_code_put_functions(struct loose_code *loose, struct symbols *symbols,
			      struct json_writer *json)
{
	const struct symbol_function *latest = NULL;
	for (size_t i = 0; i < loose->count; i++) {
		const struct trail_block *block = block_of(loose, &loose->blocks[i]);
		const struct symbol_function *function =
			block ? symbols_function(symbols, block->module, block_offset(block), NULL)
			      : NULL;
		if (!function || function == latest || (function->flags & SYMBOL_UNNAMED))
			continue;
		latest = function;
		json_open_object(json, NULL);
		json_put_string(json, "name", function->linkage_name);
		json_put_unsigned(json, "address",
				  block->address - (block_offset(block) - function->start));
		json_put_unsigned(json, "size", function->end - function->start);
		json_put_bool(json, "is_thumb", block->isa == TRAIL_ISA_THUMB);
		json_close_object(json);
	}
}
