#include "trail/code_names.h"

#include <inttypes.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "trail/reader.h"

bool code_name_is_sound(const struct code_name *name)
{
	return name->size > 0 && name->size <= UINT64_MAX - name->offset && name->text[0] &&
	       strlen(name->text) <= CODE_NAME_BYTES_MAX;
}

void code_names_encode(struct bytes_out *out, const struct code_name *names, size_t count)
{
	uint64_t previous = 0;
	for (size_t i = 0; i < count; i++) {
		put_varint(out, zigzag(names[i].offset - previous));
		put_varint(out, names[i].size);
		put_string(out, names[i].text);
		previous = names[i].offset;
	}
}

static struct trail_error *read_chunk(const struct trail *trail, const struct chunk *chunk,
				      struct code_names *names)
{
	AUTO_FREE uint8_t *payload = NULL;
	struct trail_error *err = chunk_load(trail, chunk, &payload);
	if (err)
		return err;
	if (!ARRAY_RESERVE(names->items, names->capacity, names->count + chunk->count) ||
	    !bytes_room(&names->payloads, sizeof(payload)))
		return error_no_memory();

	struct bytes_in in = {payload, chunk->raw_size, false};
	uint64_t offset = 0;
	for (size_t i = 0; i < chunk->count; i++) {
		struct code_name *name = &names->items[names->count + i];
		name->offset = offset += unzigzag(get_varint(&in));
		name->size = get_varint(&in);
		name->text = get_string(&in);
		if (in.failed || !code_name_is_sound(name))
			return chunk_damaged(trail, chunk, "its names don't decode");
	}
	names->count += chunk->count;
	uint8_t *kept = TAKE(payload);
	put_bytes(&names->payloads, &kept, sizeof(kept));
	return NULL;
}

struct trail_error *trail_names_read(const struct trail *trail, uint32_t module,
				     struct code_names *names)
{
	struct entry_range chunks = catalog_find(trail, CHUNK_NAMES, module);
	struct trail_error *first = NULL;
	uint64_t bytes = 0;
	for (size_t i = 0; i < chunks.count; i++) {
		const struct chunk *chunk = &chunks.entries[i].chunk;
		bytes += chunk->raw_size + chunk->count * sizeof(struct code_name);
		if (bytes > MODULE_NAME_BYTES_MAX) {
			trail_error_destroy(first);
			return error_new(TRAIL_ERROR_UNSUPPORTED,
					 "%s: module %" PRIu32
					 " has more than %u MB of names, which is the limit",
					 trail->info.path, module, MODULE_NAME_BYTES_MAX >> 20);
		}
		struct trail_error *err = read_chunk(trail, chunk, names);
		if (first)
			trail_error_destroy(err);
		else
			first = err;
	}
	return first;
}

void code_names_release(struct code_names *names)
{
	uint8_t **payloads = (void *)names->payloads.data;
	for (size_t i = 0; i < names->payloads.size / sizeof(*payloads); i++)
		free(payloads[i]);
	bytes_release(&names->payloads);
	free(names->items);
	*names = (struct code_names){0};
}
