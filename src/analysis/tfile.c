#include "analysis/tfile.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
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

/* Moves past the characters in `set`, which are in hex. */
static char *skip_hex(char *at, const char *end, const char *set)
{
	for (; end - at >= 2; at += 2) {
		long character = strtol((char[]){at[0], at[1], '\0'}, NULL, 16);
		if (character <= 0 || !strchr(set, (int)character))
			break;
	}
	return at;
}

size_t tfile_drop_string_option(char *line, size_t size)
{
	const char *end = line + size;
	/* The text's size comes before it, but GDB ignores that. */
	char *colon = memmem(line, size, ":cmd:", 5) ? memrchr(line, ':', size) : NULL;
	char *option = colon ? skip_hex(colon + 1, end, " \tcollect") : NULL;
	if (!option || end - option < 4 || memcmp(option, "2f73", 4) != 0)
		return size;
	const char *rest = skip_hex(option + 4, end, "0123456789");
	memmove(option, rest, (size_t)(end - rest));
	return size - (size_t)(rest - option);
}

void tfile_put_header(struct bytes_out *out, const struct frames_description *description,
		      uint64_t frame_count)
{
	put_bytes(out, "\x7fTRACE0\n", 8);
	put_field(out, "R ", description->register_size);
	for (const char *line = description->lines, *end; (end = strchr(line, '\n'));
	     line = end + 1) {
		size_t start = out->size, size = (size_t)(end - line);
		put_bytes(out, line, size);
		if (!out->failed)
			out->size =
				start + tfile_drop_string_option((char *)out->data + start, size);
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
			uint64_t value;
			memcpy(&value, data, sizeof(value));
			put_number(out, value, 8, is_big_endian);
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
