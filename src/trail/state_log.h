/* Reading and writing the chunks that replay needs: state entries, and the files that were mapped.
 */
#ifndef TRAIL_STATE_LOG_H
#define TRAIL_STATE_LOG_H

#include <backtrail/trail.h>

#include "trail/format.h"
#include "trail/state.h"

struct state_entry {
	uint64_t index; /* it applies just before this instruction */
	uint8_t kind;
	uint8_t field_count;
	uint64_t fields[STATE_FIELDS_MAX]; /* 0 past the count */
	const uint8_t *data;
	uint32_t data_size;
};

/* A chunk that is being gathered. Zero it before first use. */
struct state_payload {
	struct bytes_out bytes;
	uint32_t space;
	uint64_t first; /* the stream's entries before these */
	uint64_t count;
	uint64_t low;
	uint64_t high;
};

/* `body` is the entry's kind, its count of fields, those, and its data. */
void state_payload_add(struct state_payload *payload, uint64_t index, const void *body,
		       size_t size);

/* Starts the next chunk. */
void state_payload_clear(struct state_payload *payload);

/* `entry->index` must be the previous entry's, or 0 at a chunk's start. Sets `in->failed` if the
 * entry is malformed, or of a kind that this release does not know. */
void state_entry_decode(struct bytes_in *in, struct state_entry *entry);

/* The state or file chunks of one owner, in order. */
size_t trail_chunk_count(const struct trail *trail, enum chunk_type type, uint32_t owner);
const struct chunk *trail_chunk_at(const struct trail *trail, enum chunk_type type, uint32_t owner,
				   size_t index);

/* The caller frees the payload, which has `chunk->raw_size` bytes. */
struct trail_error *trail_chunk_load(const struct trail *trail, const struct chunk *chunk,
				     uint8_t **out);

#endif
