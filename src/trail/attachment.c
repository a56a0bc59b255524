#include "trail/attachment.h"

#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "trail/reader.h"

#define PIECE_BYTES ((size_t)4 << 20)

static uint64_t path_checksum(const char *path)
{
	return path ? payload_checksum((const uint8_t *)path, strlen(path)) : 0;
}

/* A module's chunks are sorted by offset, so those of its files are interleaved. */
struct pieces {
	struct entry_range left;
	uint32_t role;
	uint64_t checksum;
	uint64_t done;
	uint64_t size;
};

static struct pieces pieces_of(const struct trail *trail, struct attachment_key key)
{
	return (struct pieces){catalog_find(trail, CHUNK_ATTACHMENT, key.module), key.role,
			       path_checksum(key.path), 0, 0};
}

static const struct chunk *next_piece(struct pieces *pieces)
{
	for (; pieces->left.count; pieces->left.count--, pieces->left.entries++) {
		const struct chunk *chunk = &pieces->left.entries->chunk;
		if (chunk->link != pieces->role || chunk->high != pieces->checksum ||
		    chunk->first != pieces->done || (pieces->done && chunk->low != pieces->size))
			continue;
		pieces->size = chunk->low;
		pieces->done += chunk->count;
		return chunk;
	}
	return NULL;
}

/* 0 unless it is whole. */
static uint64_t whole_size(struct pieces pieces)
{
	while (next_piece(&pieces))
		continue;
	return pieces.done == pieces.size ? pieces.size : 0;
}

bool attachment_exists(const struct trail *trail, struct attachment_key key)
{
	return whole_size(pieces_of(trail, key)) > 0;
}

struct trail_error *attachment_read(const struct trail *trail, struct attachment_key key,
				    char **out, size_t *size)
{
	struct pieces pieces = pieces_of(trail, key);
	uint64_t whole = whole_size(pieces);
	AUTO_FREE char *bytes = whole ? calloc(whole + 1, 1) : NULL;
	if (whole && !bytes)
		return error_no_memory();
	for (const struct chunk *chunk; bytes && (chunk = next_piece(&pieces));) {
		AUTO_FREE uint8_t *payload = NULL;
		struct trail_error *err = chunk_load(trail, chunk, &payload);
		if (err)
			return err;
		memcpy(bytes + chunk->first, payload, chunk->count);
	}
	*out = TAKE(bytes);
	*size = whole;
	return NULL;
}

struct trail_error *attachment_write(struct attachment_key key, const void *bytes, size_t size,
				     attachment_append_fn *append, void *context)
{
	struct trail_error *err = NULL;
	for (size_t done = 0; done < size && !err; done += PIECE_BYTES) {
		struct bytes_out raw = {.data = (uint8_t *)bytes + done,
					.size = MIN(size - done, PIECE_BYTES)};
		AUTO_SEALED struct sealed_chunk sealed = {
			.chunk = {.type = CHUNK_ATTACHMENT,
				  .flags = CHUNK_OPTIONAL,
				  .owner = key.module,
				  .link = key.role,
				  .first = done,
				  .count = raw.size,
				  .low = size,
				  .high = path_checksum(key.path)}};
		err = seal_compressed(&sealed, &raw);
		err = err ? err : append(context, &sealed);
	}
	return err;
}
