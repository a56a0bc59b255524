#include "analysis/tfile.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

enum {
	NUMBER_BYTES = 2,
	SIZE_BYTES = 4,
};

static void put_field(struct bytes_out *out, const char *name, uint64_t value)
{
	char text[32];
	put_bytes(out, text, (size_t)snprintf(text, sizeof(text), "%s%" PRIx64 "\n", name, value));
}

void tfile_put_header(struct bytes_out *out, const struct frames_description *description,
		      uint64_t frame_count)
{
	put_bytes(out, "\x7fTRACE0\n", 8);
	put_field(out, "R ", description->register_size);
	for (const char *line = description->lines, *end; (end = strchr(line, '\n'));
	     line = end + 1) {
		put_bytes(out, line, (size_t)(end - line));
		if (strncmp(line, "status ", 7) == 0)
			put_field(out, ";tframes:", frame_count);
		else
			put_byte(out, '\n');
	}
	put_byte(out, '\n');
}

static void store_number(uint8_t *to, uint64_t value, size_t size, bool is_big_endian)
{
	store_le(to, is_big_endian ? __builtin_bswap64(value) >> (64 - 8 * size) : value, size);
}

static void put_number(struct bytes_out *out, uint64_t value, size_t size, bool is_big_endian)
{
	uint8_t bytes[sizeof(value)];
	store_number(bytes, value, size, is_big_endian);
	put_bytes(out, bytes, size);
}

static void put_registers(struct bytes_out *out, size_t size, const uint8_t *data, size_t known)
{
	uint8_t *room = bytes_room(out, size);
	if (!room)
		return;
	memcpy(memset(room, 0, size), data, MIN(known, size));
	out->size += size;
}

void tfile_put_frame(struct bytes_out *out, const struct frames_description *description,
		     struct agent_bytes frame)
{
	bool is_big_endian = description->is_big_endian;
	struct agent_frame header;
	struct agent_bytes blocks;
	if (!agent_take_frame(&frame, &header, &blocks))
		return;
	put_number(out, header.tracepoint, NUMBER_BYTES, is_big_endian);
	put_number(out, 0, SIZE_BYTES, is_big_endian);
	size_t start = out->size;

	struct agent_block block;
	const uint8_t *data;
	while (agent_take_block(&blocks, &block, &data)) {
		put_byte(out, (uint8_t)block.kind);
		if (block.kind == AGENT_BLOCK_REGISTERS) {
			put_registers(out, description->register_size, data, block.size);
		} else if (block.kind == AGENT_BLOCK_MEMORY) {
			put_number(out, block.key, 8, is_big_endian);
			put_number(out, block.size, 2, is_big_endian);
			put_bytes(out, data, block.size);
		} else {
			put_number(out, block.key, 4, is_big_endian);
			put_number(out, load_le(data, 8), 8, is_big_endian);
		}
	}
	if (!out->failed)
		store_number(out->data + start - SIZE_BYTES, out->size - start, SIZE_BYTES,
			     is_big_endian);
}

void tfile_put_end(struct bytes_out *out)
{
	put_number(out, 0, SIZE_BYTES, false);
}
