#include "trail/state_log.h"

#include <string.h>

#include "trail/reader.h"

void state_payload_add(struct state_payload *payload, uint64_t index, const void *body, size_t size)
{
	put_varint(&payload->bytes, index - (payload->count ? payload->high : 0));
	put_varint(&payload->bytes, size);
	put_bytes(&payload->bytes, body, size);
	if (payload->count++ == 0)
		payload->low = index;
	payload->high = index;
}

void state_payload_clear(struct state_payload *payload)
{
	payload->first += payload->count;
	payload->count = payload->bytes.size = 0;
}

void state_entry_decode(struct bytes_in *in, struct state_entry *entry)
{
	uint64_t step = get_varint(in);
	uint64_t size = get_varint(in);
	struct bytes_in body = {get_bytes(in, size), size, false};
	if (in->failed)
		return;
	entry->kind = get_byte(&body);
	entry->field_count = get_byte(&body);
	memset(entry->fields, 0, sizeof(entry->fields));
	for (unsigned i = 0; i < entry->field_count && i < STATE_FIELDS_MAX; i++)
		entry->fields[i] = get_varint(&body);
	if (body.failed || !entry->kind || entry->kind >= STATE_KINDS ||
	    entry->field_count > STATE_FIELDS_MAX || body.left > STATE_DATA_MAX ||
	    step > POSITION_MAX - entry->index) {
		bytes_fail(in);
		return;
	}
	entry->index += step;
	entry->data = body.next;
	entry->data_size = (uint32_t)body.left;
}

size_t trail_chunk_count(const struct trail *trail, enum chunk_type type, uint32_t owner)
{
	return catalog_find(trail, type, owner).count;
}

const struct chunk *trail_chunk_at(const struct trail *trail, enum chunk_type type, uint32_t owner,
				   size_t index)
{
	struct entry_range range = catalog_find(trail, type, owner);
	return index < range.count ? &range.entries[index].chunk : NULL;
}

struct trail_error *trail_chunk_load(const struct trail *trail, const struct chunk *chunk,
				     uint8_t **out)
{
	return chunk_load(trail, chunk, out);
}
