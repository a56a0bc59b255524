/* The table of a trail's chunks, and the landmarks in them. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "trail/event_codec.h"
#include "trail/reader.h"
#include "trail/search.h"

#define CATALOG_CHUNKS_MAX (1u << 24)

static size_t catalog_count(const struct trail *trail)
{
	return trail->catalog.size / sizeof(struct entry);
}

struct trail_error *catalog_add(struct trail *trail, const struct chunk *chunk, struct entry **out)
{
	if (!chunk_is_known(chunk) && !(chunk->flags & CHUNK_OPTIONAL))
		return error_new(TRAIL_ERROR_UNSUPPORTED,
				 "%s: the chunk at byte %" PRIu64
				 " (type %u, flags 0x%x) comes from "
				 "a newer release; upgrade Backtrail to read this trail",
				 trail->info.path, chunk->offset, chunk->type, chunk->flags);
	if (!chunk_is_sound(chunk))
		return chunk_damaged(trail, chunk, "its header is impossible");
	if (!chunk_is_known(chunk) || chunk->type == CHUNK_INDEX || chunk->type == CHUNK_END) {
		*out = NULL;
		return NULL;
	}
	if (catalog_count(trail) == CATALOG_CHUNKS_MAX)
		return error_new(TRAIL_ERROR_UNSUPPORTED,
				 "%s has more than %u chunks, which is the limit; record less",
				 trail->info.path, CATALOG_CHUNKS_MAX);

	struct entry *entry = (void *)bytes_room(&trail->catalog, sizeof(*entry));
	if (!entry)
		return error_no_memory();
	*entry = (struct entry){.chunk = *chunk};
	trail->catalog.size += sizeof(*entry);
	*out = entry;
	return NULL;
}

static struct trail_error *keep_landmark(struct trail *trail, struct trail_event event)
{
	size_t text_size = event.text[0] ? strlen(event.text) + 1 : 0;
	size_t registers_size = event_register_count(&event) * sizeof(uint64_t);
	trail->landmark_bytes += sizeof(event) + text_size + registers_size;
	if (trail->landmark_bytes > LANDMARK_BYTES_MAX)
		return error_new(TRAIL_ERROR_UNSUPPORTED,
				 "%s has more than %u MB of start, context, exec, exit and gap "
				 "events, which is the limit; record less",
				 trail->info.path, LANDMARK_BYTES_MAX >> 20);

	event.text = text_size ? reader_copy(trail, event.text, text_size) : "";
	if (registers_size)
		event.signal.registers = reader_copy(trail, event.signal.registers, registers_size);
	put_bytes(&trail->landmarks, &event, sizeof(event));
	if (!event.text || (registers_size && !event.signal.registers) || trail->landmarks.failed)
		return error_no_memory();
	return NULL;
}

struct trail_error *catalog_add_landmarks(struct trail *trail, struct entry *entry,
					  struct bytes_in events)
{
	const struct chunk *chunk = &entry->chunk;
	struct event_base base = {.position.stream = chunk->owner};
	size_t first = trail->landmarks.size / sizeof(struct trail_event);
	struct landmark_choice choice = landmark_choice_for(events);
	while (events.left > 0) {
		struct trail_event event;
		uint64_t registers[TRAIL_REGISTERS_MAX];
		event_decode(&events, &base, &event, registers);
		if (events.failed || event.position.index < chunk->low ||
		    event.position.index > chunk->high)
			return chunk_damaged(trail, chunk, "its events don't decode");
		struct trail_error *err =
			landmark_choose(&choice, &event) ? keep_landmark(trail, event) : NULL;
		if (err)
			return err;
	}
	entry->first_landmark = (uint32_t)first;
	entry->landmark_count =
		(uint32_t)(trail->landmarks.size / sizeof(struct trail_event) - first);
	return NULL;
}

static uint64_t key_of(uint64_t type, uint32_t owner)
{
	return type << 32 | owner;
}

static uint64_t chunk_key(const struct chunk *chunk)
{
	return key_of(chunk->type, chunk->owner);
}

static int compare_entries(const void *left, const void *right)
{
	const struct chunk *a = &((const struct entry *)left)->chunk;
	const struct chunk *b = &((const struct entry *)right)->chunk;
	if (chunk_key(a) != chunk_key(b))
		return COMPARE(chunk_key(a), chunk_key(b));
	if (a->first != b->first)
		return COMPARE(a->first, b->first);
	return COMPARE(a->offset, b->offset);
}

static bool may_follow(const struct chunk *earlier, const struct chunk *later)
{
	if (chunk_key(earlier) != chunk_key(later))
		return true;
	if (later->type == CHUNK_NAMES || later->type == CHUNK_FILE ||
	    later->type == CHUNK_ATTACHMENT || later->type == CHUNK_FRAMES)
		return true;
	bool has_positions = later->type == CHUNK_EVENTS || later->type == CHUNK_TIME ||
			     later->type == CHUNK_STATE;
	if (has_positions && later->low < earlier->high)
		return false;
	return (later->type == CHUNK_CODE || later->type == CHUNK_FLOW ||
		later->type == CHUNK_SAMPLES || has_positions) &&
	       later->first >= earlier->first + earlier->count;
}

struct trail_error *catalog_sort(struct trail *trail)
{
	struct entry *entries = (void *)trail->catalog.data;
	size_t count = catalog_count(trail);
	if (count == 0)
		return NULL;
	qsort(entries, count, sizeof(*entries), compare_entries);

	size_t kept = 1;
	for (size_t i = 1; i < count; i++) {
		const struct chunk *chunk = &entries[i].chunk;
		if (may_follow(&entries[kept - 1].chunk, chunk)) {
			entries[kept++] = entries[i];
			continue;
		}
		struct trail_error *err = reader_tolerate(
			trail, chunk->offset, chunk_damaged(trail, chunk, "it overlaps another"));
		if (err)
			return err;
	}
	trail->catalog.size = kept * sizeof(*entries);
	return NULL;
}

static struct entry_range catalog_between(const struct trail *trail, uint64_t least, uint64_t most)
{
	struct entry *entries = (void *)trail->catalog.data;
	size_t start = COUNT_LEADING(catalog_count(trail), chunk_key(&entries[i].chunk) < least);
	size_t end = COUNT_LEADING(catalog_count(trail), chunk_key(&entries[i].chunk) <= most);
	return (struct entry_range){start < end ? entries + start : NULL, end - start};
}

struct entry_range catalog_entries(const struct trail *trail)
{
	return (struct entry_range){(void *)trail->catalog.data, catalog_count(trail)};
}

struct entry_range catalog_of_type(const struct trail *trail, enum chunk_type type)
{
	return catalog_between(trail, key_of(type, 0), key_of(type, UINT32_MAX));
}

struct entry_range catalog_find(const struct trail *trail, enum chunk_type type, uint32_t owner)
{
	return catalog_between(trail, key_of(type, owner), key_of(type, owner));
}
