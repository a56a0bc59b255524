#include "trail/code_codec.h"

#include <string.h>

/* Blocks are stored by column, since like values side by side compress best. */

static size_t next_present(const struct trail_block *blocks, size_t count, size_t from)
{
	while (from < count && blocks[from].count == 0)
		from++;
	return from;
}

#define EACH_PRESENT \
	size_t i = next_present(blocks, count, 0); \
	i < count; \
	i = next_present(blocks, count, i + 1)

/* 0 if a length is 0. */
static uint16_t sum_of_lengths(const struct trail_block *block)
{
	unsigned sum = 0;
	for (unsigned i = 0; i < block->count; i++) {
		if (block->lengths[i] == 0)
			return 0;
		sum += block->lengths[i];
	}
	return (uint16_t)sum;
}

bool block_is_sound(const struct trail_block *block)
{
	return block->count == 0 || (block->ending <= TRAIL_ENDING_SYSCALL && block->size != 0 &&
				     block->size == sum_of_lengths(block));
}

/* Stays the same throughout a mapping. */
static uint64_t offset_base(const struct trail_block *block)
{
	return block->module ? block->address : 0;
}

void blocks_encode(struct bytes_out *out, const struct trail_block *blocks, size_t count)
{
	for (size_t i = 0; i < count; i++)
		put_byte(out, blocks[i].count);
	for (EACH_PRESENT)
		put_bytes(out, blocks[i].lengths, blocks[i].count);
	for (EACH_PRESENT)
		put_byte(out, blocks[i].isa);
	for (EACH_PRESENT)
		put_varint(out, blocks[i].ending);
	for (EACH_PRESENT)
		put_varint(out, blocks[i].generation);
	for (EACH_PRESENT)
		put_varint(out, blocks[i].module);

	uint64_t end = 0;
	for (EACH_PRESENT) {
		put_varint(out, zigzag(blocks[i].address - end));
		end = blocks[i].address + blocks[i].size;
	}
	uint64_t previous = 0;
	for (EACH_PRESENT) {
		uint64_t bias = blocks[i].module_offset - offset_base(&blocks[i]);
		put_varint(out, zigzag(bias - previous));
		previous = bias;
	}
	for (EACH_PRESENT)
		put_bytes(out, blocks[i].bytes, blocks[i].size);
}

void blocks_decode(struct bytes_in *in, struct trail_block *blocks, size_t count)
{
	for (size_t i = 0; i < count; i++)
		blocks[i].count = get_byte(in);
	for (EACH_PRESENT) {
		blocks[i].lengths = get_bytes(in, blocks[i].count);
		blocks[i].size = blocks[i].lengths ? sum_of_lengths(&blocks[i]) : 0;
		if (blocks[i].size == 0)
			bytes_fail(in);
	}
	for (EACH_PRESENT)
		blocks[i].isa = get_byte(in);
	for (EACH_PRESENT)
		blocks[i].ending = (uint8_t)get_bounded(in, TRAIL_ENDING_SYSCALL);
	for (EACH_PRESENT)
		blocks[i].generation = get_bounded(in, UINT32_MAX);
	for (EACH_PRESENT)
		blocks[i].module = get_bounded(in, UINT32_MAX);

	uint64_t end = 0;
	for (EACH_PRESENT) {
		blocks[i].address = end + unzigzag(get_varint(in));
		end = blocks[i].address + blocks[i].size;
	}
	uint64_t bias = 0;
	for (EACH_PRESENT) {
		bias += unzigzag(get_varint(in));
		blocks[i].module_offset = offset_base(&blocks[i]) + bias;
	}
	for (EACH_PRESENT)
		blocks[i].bytes = get_bytes(in, blocks[i].size);
}

void module_encode(struct bytes_out *out, const struct trail_module *module)
{
	put_string(out, module->path);
	put_varint(out, module->file_size);
	put_varint(out, module->modified);
	put_varint(out, module->build_id_size);
	put_bytes(out, module->build_id, module->build_id_size);
}

void module_decode(struct bytes_in *in, struct trail_module *module)
{
	module->path = get_string(in);
	module->file_size = get_varint(in);
	module->modified = get_varint(in);
	module->build_id_size = get_bounded(in, TRAIL_BUILD_ID_MAX);
	const uint8_t *build_id = get_bytes(in, module->build_id_size);
	if (build_id)
		memcpy(module->build_id, build_id, module->build_id_size);
}
