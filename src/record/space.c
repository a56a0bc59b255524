#include "record/space.h"

#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "engine/bell.h"
#include "trail/lock.h"

void space_prepare(struct space *space, struct store *store, struct channel *home,
		   struct space *parent)
{
	*space = (struct space){.lock = PTHREAD_MUTEX_INITIALIZER, .store = store, .home = home};
	space->anonymous = (struct anonymous_code){store, .file.since = perf_map_file_now()};
	if (!parent)
		return;
	space_drain(parent);
	HOLD_LOCK(&parent->lock);
	space->parent = parent->id;
	space->block_count = parent->block_count;
}

void space_start(struct space *space)
{
	space->id = store_add_space(space->store, space->parent, space->block_count);
}

void space_start_again(struct space *space)
{
	space_drain(space);
	HOLD_LOCK(&space->lock);
	space->parent = space->id;
	space_start(space);
}

void space_set_process(struct space *space, uint32_t pid)
{
	HOLD_LOCK(&space->lock);
	if (!space->anonymous.file.pid)
		space->anonymous.file.pid = pid;
}

static struct trail_error *overwritten(void)
{
	return error_new(TRAIL_ERROR_CORRUPT, "the program overwrote the recorder's list of code");
}

static struct trail_error *store_blocks(struct space *space, const uint8_t *bytes, size_t size)
{
	AUTO_FREE struct trail_block *blocks = NULL;
	size_t count = 0;
	size_t capacity = 0;
	for (size_t at = 0; at < size;) {
		struct code_record record;
		if (size - at < sizeof(record))
			return overwritten();
		memcpy(&record, bytes + at, sizeof(record));
		const uint8_t *lengths = bytes + at + sizeof(record);
		at += sizeof(record) + record.count + record.size;
		if (at > size)
			return overwritten();
		if (record.count == 0) {
			anonymous_code_add_text(&space->anonymous, lengths, record.size);
			continue;
		}
		if (!ARRAY_RESERVE(blocks, capacity, count + 1))
			return error_no_memory();
		blocks[count++] = (struct trail_block){
			.address = record.address,
			.module_offset = record.module_offset,
			.bytes = lengths + record.count,
			.lengths = lengths,
			.module = record.module,
			.generation = record.generation,
			.size = record.size,
			.count = record.count,
			.isa = TRAIL_ISA_X86_64,
			.ending = record.ending,
		};
		if (!record.module)
			anonymous_code_place(&space->anonymous, space->id, &blocks[count - 1]);
	}
	anonymous_code_store_names(&space->anonymous);
	if (count > UINT32_MAX - space->block_count)
		return error_new(TRAIL_ERROR_UNSUPPORTED,
				 "a process has run over 4 billion distinct blocks of code");
	if (space->filter)
		module_filter_empty_blocks(space->filter, space->anonymous.module, blocks, count);
	store_add_blocks(space->store, space->id, blocks, count);
	space->block_count += (uint32_t)count;
	return NULL;
}

static struct trail_error *drain(struct space *space, uint64_t at_least)
{
	HOLD_LOCK(&space->lock);
	uint64_t size = SHARED_LOAD(space->home->code_written) - space->drained;
	if (size < at_least)
		return NULL;
	if (size > CODE_RING_BYTES)
		return overwritten();
	AUTO_FREE uint8_t *bytes = malloc(size);
	if (!bytes)
		return error_no_memory();

	const uint8_t *ring = channel_code_ring(space->home);
	size_t offset = space->drained % CODE_RING_BYTES;
	size_t first = size < CODE_RING_BYTES - offset ? size : CODE_RING_BYTES - offset;
	memcpy(bytes, ring + offset, first);
	memcpy(bytes + first, ring, size - first);
	space->drained += size;
	SHARED_STORE(space->home->code_drained, space->drained);
	bell_ring(&space->home->code_bell);
	return store_blocks(space, bytes, size);
}

void space_drain(struct space *space)
{
	if (space->drain)
		space->drain(space);
	else
		store_fail(space->store, drain(space, 1));
}

void space_drain_if_filling(struct space *space)
{
	store_fail(space->store, drain(space, CODE_RING_BYTES / 8));
}

void space_finish(struct space *space)
{
	if (space->id)
		space_drain(space);
	anonymous_code_finish(&space->anonymous);
}
