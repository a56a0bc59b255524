/* Filling the catalog by hopping from header to header, for a trail with no intact index. */
#include <inttypes.h>
#include <string.h>

#include "base/cleanup.h"
#include "trail/reader.h"

#define WINDOW_SIZE 16384u

/* Finds the first intact header from `offset` on, or gives the file's size. */
static struct trail_error *find_header(const struct trail *trail, uint64_t offset, uint64_t *out)
{
	uint8_t window[WINDOW_SIZE];
	while (offset + CHUNK_HEADER_SIZE <= trail->info.bytes) {
		uint64_t left = trail->info.bytes - offset;
		size_t size = left < WINDOW_SIZE ? (size_t)left : WINDOW_SIZE;
		struct trail_error *err = reader_read(trail, offset, window, size);
		if (err)
			return err;

		size_t starts = size - CHUNK_HEADER_SIZE + 1;
		for (size_t i = 0; i < starts; i++) {
			struct chunk chunk;
			if (window[i] == (uint8_t)CHUNK_SYNC[0] &&
			    chunk_unpack(window + i, &chunk)) {
				*out = offset + i;
				return NULL;
			}
		}
		offset += starts;
	}
	*out = trail->info.bytes;
	return NULL;
}

static struct trail_error *note_unreadable(struct trail *trail, uint64_t start, uint64_t end)
{
	return reader_tolerate(trail, start,
			       error_new(TRAIL_ERROR_CORRUPT,
					 "%s: damaged from byte %" PRIu64 ": skipped %" PRIu64
					 " bytes that belong to no intact chunk",
					 trail->info.path, start, end - start));
}

static struct trail_error *take_chunk(struct trail *trail, const struct chunk *chunk)
{
	struct entry *entry = NULL;
	struct trail_error *err = catalog_add(trail, chunk, &entry);
	if (!entry || chunk->type != CHUNK_EVENTS || !(chunk->flags & CHUNK_LANDMARKS))
		return err;

	AUTO_FREE uint8_t *payload = NULL;
	err = chunk_load(trail, chunk, &payload);
	if (err)
		return err;
	return catalog_add_landmarks(trail, entry,
				     (struct bytes_in){payload, chunk->raw_size, false});
}

/* What follows the end. */
static struct trail_error *take_rest(struct trail *trail, uint64_t offset)
{
	struct chunk cause;
	struct trail_error *err = index_find_cause(trail, &cause);
	if (err)
		return err;
	return cause.type && cause.offset == offset
		       ? take_chunk(trail, &cause)
		       : note_unreadable(trail, offset, trail->info.bytes);
}

struct trail_error *scan_chunks(struct trail *trail, uint64_t offset)
{
	uint64_t size = trail->info.bytes;
	struct chunk chunk = {.offset = offset};
	trail->scanned = 0;
	while (chunk.offset + CHUNK_HEADER_SIZE <= size) {
		uint8_t header[CHUNK_HEADER_SIZE];
		struct trail_error *err = reader_read(trail, chunk.offset, header, sizeof(header));
		if (err)
			return err;

		uint64_t next = size;
		if (!chunk_unpack(header, &chunk)) {
			err = find_header(trail, chunk.offset + 1, &next);
			if (!err)
				err = note_unreadable(trail, chunk.offset, next);
			if (next == size)
				return err;
		} else if (chunk_end(&chunk) > size) {
			break;
		} else if (chunk.type == CHUNK_END) {
			next = chunk_end(&chunk);
			err = reader_tolerate(trail, chunk.offset, take_chunk(trail, &chunk));
			return !err && next < size ? take_rest(trail, next) : err;
		} else {
			next = chunk_end(&chunk);
			trail->identity = identity_add(trail->identity, header);
			err = reader_tolerate(trail, chunk.offset, take_chunk(trail, &chunk));
		}
		if (err)
			return err;
		chunk.offset = next;
	}
	trail->scanned = chunk.offset;
	return reader_note_cut(trail, chunk.offset);
}
