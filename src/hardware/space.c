#include <string.h>
#include <sys/param.h>

#include "base/array.h"
#include "hardware/builder_inside.h"
#include "trail/lock.h"
#include "trail/search.h"

struct space {
	struct space *next;
	struct builder *builder;
	struct space *shared;
	pthread_mutex_t lock;		/* guards all below */
	struct space_mapping *mappings; /* by time; a later one covers an earlier */
	size_t count;
	size_t capacity;
	uint64_t *replacements; /* their times, in order */
	size_t replacement_count;
	size_t replacement_capacity;
};

void spaces_destroy(struct space *first)
{
	for (struct space *next; first; first = next) {
		next = first->next;
		pthread_mutex_destroy(&first->lock);
		free(first->mappings);
		free(first->replacements);
		free(first);
	}
}

struct trail_error *space_create(struct builder *builder, struct space *shared, struct space **out)
{
	struct space *space = malloc(sizeof(*space));
	if (!space)
		return error_no_memory();
	HOLD_LOCK(&builder->lock);
	*space = (struct space){.next = builder->spaces, .builder = builder, .shared = shared};
	pthread_mutex_init(&space->lock, NULL);
	*out = builder->spaces = space;
	return NULL;
}

struct trail_error *space_fork(struct space *parent, uint64_t time, struct space **out)
{
	struct space *child = NULL;
	struct trail_error *err = space_create(parent->builder, parent->shared, &child);
	if (!child)
		return err;
	HOLD_LOCK(&parent->lock);
	size_t count = COUNT_LEADING(parent->count, parent->mappings[i].time <= time);
	if (!ARRAY_RESERVE(child->mappings, child->capacity, count))
		return error_no_memory();
	for (; child->count < count; child->count++) {
		child->mappings[child->count] = parent->mappings[child->count];
		child->mappings[child->count].time = 0;
	}
	*out = child;
	return NULL;
}

static uint64_t end_of(const struct space_mapping *mapping)
{
	return mapping->address + mapping->size;
}

static bool conflict(const struct space_mapping *a, const struct space_mapping *b)
{
	if (a->address >= end_of(b) || b->address >= end_of(a))
		return false;
	return a->binary != b->binary ||
	       (a->binary && a->address - a->offset != b->address - b->offset);
}

static bool note_replacement(struct space *space, uint64_t time)
{
	size_t count = space->replacement_count;
	if (!ARRAY_RESERVE(space->replacements, space->replacement_capacity, count + 1))
		return false;
	size_t at = COUNT_LEADING(count, space->replacements[i] <= time);
	memmove(space->replacements + at + 1, space->replacements + at,
		(count - at) * sizeof(time));
	space->replacements[at] = time;
	space->replacement_count++;
	space->builder->replacements++;
	return true;
}

struct trail_error *space_map(struct space *space, const struct space_mapping *mapping)
{
	struct space_mapping added = *mapping;
	added.size = MIN(added.size, UINT64_MAX - added.address);
	if (added.size == 0)
		return NULL;
	HOLD_LOCK(&space->lock);
	if (!ARRAY_RESERVE(space->mappings, space->capacity, space->count + 1))
		return error_no_memory();
	struct space_mapping *all = space->mappings;
	size_t at = COUNT_LEADING(space->count, all[i].time <= added.time);

	bool replaces = false;
	for (size_t i = at; i > 0 && !replaces; i--)
		replaces = conflict(&all[i - 1], &added);
	bool noted = !replaces || note_replacement(space, added.time);
	for (size_t i = at; i < space->count && noted; i++)
		noted = !conflict(&all[i], &added) || note_replacement(space, all[i].time);
	if (!noted)
		return error_no_memory();

	memmove(all + at + 1, all + at, (space->count++ - at) * sizeof(*all));
	all[at] = added;
	return NULL;
}

struct trail_error *space_load(struct space *space, uint64_t time, struct binary *binary,
			       uint64_t base)
{
	size_t count = 0;
	const struct binary_segment *segments = binary_segments(binary, &count);
	struct trail_error *err = NULL;
	for (size_t i = 0; i < count && !err; i++) {
		uint64_t address = segments[i].address - binary_base(binary) + base;
		err = space_map(space, &(struct space_mapping){time, address, segments[i].size,
							       binary, segments[i].offset});
	}
	return err;
}

/* With the lock held. It leaves out the shared space. */
static struct space_epoch own_epoch(const struct space *space, uint64_t time)
{
	size_t past = COUNT_LEADING(space->replacement_count, space->replacements[i] <= time);
	return (struct space_epoch){
		.since = past ? space->replacements[past - 1] : 0,
		.until = past < space->replacement_count ? space->replacements[past] : UINT64_MAX,
		.number = (uint32_t)past,
	};
}

struct space_epoch space_epoch(struct space *space, uint64_t time)
{
	struct space_epoch epoch = {.until = UINT64_MAX};
	for (; space; space = space->shared) {
		HOLD_LOCK(&space->lock);
		struct space_epoch own = own_epoch(space, time);
		epoch = (struct space_epoch){MAX(epoch.since, own.since),
					     MIN(epoch.until, own.until),
					     epoch.number + own.number};
	}
	return epoch;
}

bool space_find(struct space *space, uint64_t time, uint64_t address, struct space_mapping *out)
{
	uint64_t low = 0;
	uint64_t high = UINT64_MAX;
	for (; space; space = space->shared) {
		HOLD_LOCK(&space->lock);
		uint64_t until = own_epoch(space, time).until;
		size_t visible = COUNT_LEADING(space->count, space->mappings[i].time < until);
		while (visible > 0) {
			const struct space_mapping *mapping = &space->mappings[--visible];
			if (address < mapping->address) {
				high = MIN(high, mapping->address);
			} else if (address >= end_of(mapping)) {
				low = MAX(low, end_of(mapping));
			} else {
				*out = *mapping;
				out->address = MAX(low, mapping->address);
				out->size = MIN(high, end_of(mapping)) - out->address;
				out->offset += out->address - mapping->address;
				return true;
			}
		}
	}
	return false;
}

size_t space_read(struct space *space, uint64_t time, uint64_t address, uint8_t *to, size_t size)
{
	size_t done = 0;
	struct space_mapping mapping;
	while (done < size && space_find(space, time, address + done, &mapping) && mapping.binary) {
		uint64_t into = address + done - mapping.address;
		size_t wanted = MIN(size - done, mapping.size - into);
		size_t got = binary_read(mapping.binary, mapping.offset + into, to + done, wanted);
		done += got;
		if (got < wanted)
			break;
	}
	return done;
}
