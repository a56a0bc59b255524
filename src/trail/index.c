/* Filling the catalog from the index at the end of a complete trail. */
#include "base/cleanup.h"
#include "trail/reader.h"

/* How far the entries have got through the chunks that they list. */
struct listing {
	uint64_t offset;
	uint64_t end;
};

static struct trail_error *read_entries(struct trail *trail, const struct chunk *index,
					struct listing *listing)
{
	AUTO_FREE uint8_t *payload = NULL;
	struct trail_error *err = chunk_load(trail, index, &payload);
	struct bytes_in in = {payload, index->raw_size, false};
	while (!err && in.left > 0) {
		struct chunk chunk = {.offset = listing->offset};
		chunk_get_entry(&in, &chunk);
		struct bytes_in landmarks = {.left = get_bounded(&in, CHUNK_SIZE_MAX)};
		landmarks.next = get_bytes(&in, landmarks.left);
		listing->offset = chunk_end(&chunk);
		if (in.failed || listing->offset > listing->end)
			return chunk_damaged(trail, index, "it does not match the file");

		struct entry *entry = NULL;
		err = catalog_add(trail, &chunk, &entry);
		if (entry && chunk.type == CHUNK_EVENTS)
			err = catalog_add_landmarks(trail, entry, landmarks);
	}
	return err;
}

/* Leaves the type 0 unless there is a sound header of the wanted type. */
static struct trail_error *read_header(const struct trail *trail, uint64_t offset,
				       enum chunk_type wanted, struct chunk *chunk)
{
	uint8_t header[CHUNK_HEADER_SIZE];
	*chunk = (struct chunk){.offset = offset};
	struct trail_error *err = reader_read(trail, offset, header, sizeof(header));
	if (err || !chunk_unpack(header, chunk) || chunk->type != wanted ||
	    !chunk_is_known(chunk) || !chunk_is_sound(chunk))
		chunk->type = 0;
	return err;
}

struct trail_error *index_find_cause(const struct trail *trail, struct chunk *out)
{
	const uint64_t size = CHUNK_HEADER_SIZE + CAUSE_PAYLOAD_SIZE;
	*out = (struct chunk){0};
	return trail->info.bytes < PREAMBLE_SIZE + CHUNK_HEADER_SIZE + size
		       ? NULL
		       : read_header(trail, trail->info.bytes - size, CHUNK_CAUSE, out);
}

struct trail_error *index_read(struct trail *trail)
{
	if (trail->info.bytes < PREAMBLE_SIZE + CHUNK_HEADER_SIZE)
		return NULL;
	struct chunk end = {0}, cause;
	struct trail_error *err = index_find_cause(trail, &cause);
	uint64_t size = cause.type ? cause.offset : trail->info.bytes;
	err = err ? err : read_header(trail, size - CHUNK_HEADER_SIZE, CHUNK_END, &end);
	if (err || !end.type)
		return err;

	struct listing listing = {PREAMBLE_SIZE, end.first};
	for (uint64_t offset = end.first; offset < end.offset;) {
		struct chunk index;
		err = read_header(trail, offset, CHUNK_INDEX, &index);
		if (err)
			return err;
		offset = chunk_end(&index);
		if (!index.type || offset > end.offset)
			return chunk_damaged(trail, &end, "it does not lead to an intact index");
		err = read_entries(trail, &index, &listing);
		if (err)
			return err;
	}
	if (listing.offset != listing.end)
		return chunk_damaged(trail, &end, "its index does not match the file");

	struct entry *entry;
	err = cause.type ? catalog_add(trail, &cause, &entry) : NULL;
	if (err)
		return err;
	trail->identity = end.low;
	trail->info.complete = true;
	return NULL;
}
