#include "analysis/stack_index.h"

#include <string.h>
#include <xxhash.h>

#include "analysis/cache.h"
#include "analysis/stack_rules.h"
#include "base/array.h"
#include "base/cleanup.h"
#include "trail/chunks.h"

/* Each takes some tens of milliseconds to get through. */
#define SPACING_MIN 8000000u
#define CACHE_INSTRUCTIONS_MIN 100000000u

#define INSTRUCTIONS_PER_BYTE_MIN 8u
#define FILE_FUNCTIONS_MAX (1u << 20)

/* The file is this, the functions, and the snapshots. It never leaves the machine, so it holds them
 * as they lie in memory. */
struct file_header {
	uint64_t spacing;
	uint64_t function_count;
};

/* A function as the rules saw it. If the symbols now say otherwise, the file is stale. */
struct file_function {
	uint64_t start;
	uint64_t end;
	uint64_t name_hash;
	uint32_t module;
	uint32_t flags;
};

void index_init(struct stack_index *index, const struct trail *trail, struct symbols *symbols)
{
	*index = (struct stack_index){.trail = trail,
				      .symbols = symbols,
				      .spacing = SPACING_MIN,
				      .cache_minimum = CACHE_INSTRUCTIONS_MIN};
}

static bool is_cached(const struct stack_index *index)
{
	return trail_info(index->trail)->instructions >= index->cache_minimum;
}

static uint64_t cache_key(const struct stack_index *index)
{
	uint64_t facts[] = {trail_identity(index->trail), STACK_RULES_VERSION,
			    sizeof(struct snapshot), sizeof(struct frame),
			    XXH3_64bits(BACKTRAIL_VERSION, sizeof(BACKTRAIL_VERSION))};
	return XXH3_64bits(facts, sizeof(facts));
}

/* How many snapshots lie at or before the position. */
static size_t rank(const struct stack_index *index, struct trail_position at)
{
	size_t low = 0;
	size_t high = index->count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		const struct snapshot *snapshot = index->snapshots[middle];
		if (snapshot->stream != at.stream ? snapshot->stream < at.stream
						  : snapshot->position <= at.index)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Takes the snapshot, which may be NULL. */
static void insert(struct stack_index *index, struct snapshot *snapshot)
{
	if (!snapshot || !ARRAY_RESERVE(index->snapshots, index->capacity, index->count + 1)) {
		free(snapshot);
		return;
	}
	size_t at = rank(index, (struct trail_position){snapshot->stream, snapshot->position});
	memmove(index->snapshots + at + 1, index->snapshots + at,
		(index->count++ - at) * sizeof(struct snapshot *));
	index->snapshots[at] = snapshot;
	index->bytes += snapshot->size;
}

static void thin_out(struct stack_index *index)
{
	size_t kept = 0;
	for (size_t i = 0; i < index->count; i++) {
		if (i % 2) {
			index->snapshots[kept++] = index->snapshots[i];
		} else {
			index->bytes -= index->snapshots[i]->size;
			free(index->snapshots[i]);
		}
	}
	index->count = kept;
	index->spacing *= 2;
}

static struct file_function describe(const struct symbol_function *function)
{
	const char *name = function->linkage_name;
	return (struct file_function){function->start, function->end,
				      XXH3_64bits(name, strlen(name)), function->module,
				      function->flags};
}

static bool is_described(const struct symbol_function *function, const struct file_function *saved)
{
	struct file_function now = describe(function);
	return memcmp(&now, saved, sizeof(now)) == 0;
}

/* Ids follow the order of lookup, so they differ from one process to the next. */
static bool find_ids(struct symbols *symbols, const struct file_function *saved, size_t count,
		     uint32_t *ids)
{
	ids[0] = 0;
	for (size_t i = 1; i < count; i++) {
		const struct symbol_function *function =
			symbols_function(symbols, saved[i].module, saved[i].start, NULL);
		if (!is_described(function, &saved[i]))
			function =
				symbols_called_function(symbols, saved[i].module, saved[i].start);
		if (!is_described(function, &saved[i]))
			return false;
		ids[i] = function->id;
	}
	return true;
}

static void load(struct stack_index *index)
{
	if (index->loaded || !is_cached(index))
		return;
	index->loaded = true;

	size_t size;
	AUTO_FREE struct file_header *header = cache_read("stacks", cache_key(index), &size);
	if (!header || size < sizeof(*header) || header->function_count == 0 ||
	    header->function_count > (size - sizeof(*header)) / sizeof(struct file_function))
		return;

	struct file_function *functions = (struct file_function *)(header + 1);
	AUTO_FREE uint32_t *ids = calloc(header->function_count, sizeof(*ids));
	if (!ids || !find_ids(index->symbols, functions, header->function_count, ids))
		return;

	const char *end = (const char *)header + size;
	for (char *next = (char *)(functions + header->function_count); next < end;) {
		struct snapshot *snapshot = (struct snapshot *)next;
		size_t left = (size_t)(end - next);
		if (left < sizeof(*snapshot) || left < snapshot->size ||
		    !snapshot_import(snapshot, ids, header->function_count))
			return;
		insert(index, snapshot_copy(snapshot));
		next += snapshot->size;
	}
	if (header->spacing > index->spacing)
		index->spacing = header->spacing;
}

static void store(const struct stack_index *index)
{
	uint32_t count = symbols_function_count(index->symbols);
	if (!index->changed || !is_cached(index) || count > FILE_FUNCTIONS_MAX)
		return;

	size_t size =
		sizeof(struct file_header) + count * sizeof(struct file_function) + index->bytes;
	AUTO_FREE struct file_header *header = malloc(size);
	if (!header)
		return;
	*header = (struct file_header){index->spacing, count};

	struct file_function *functions = (struct file_function *)(header + 1);
	for (uint32_t id = 0; id < count; id++)
		functions[id] = describe(symbols_function_by_id(index->symbols, id));
	char *next = (char *)(functions + count);
	for (size_t i = 0; i < index->count; i++)
		next = mempcpy(next, index->snapshots[i], index->snapshots[i]->size);
	cache_write("stacks", cache_key(index), header, size);
}

void index_release(struct stack_index *index)
{
	store(index);
	for (size_t i = 0; i < index->count; i++)
		free(index->snapshots[i]);
	free(index->snapshots);
}

const struct snapshot *index_find(struct stack_index *index, struct trail_position at)
{
	if (at.index < index->spacing)
		return NULL;
	load(index);
	size_t before = rank(index, at);
	if (before == 0 || index->snapshots[before - 1]->stream != at.stream)
		return NULL;
	return index->snapshots[before - 1];
}

void index_forget_after(struct stack_index *index, struct trail_position at)
{
	size_t first = rank(index, at);
	size_t end = rank(index, (struct trail_position){at.stream, UINT64_MAX});
	for (size_t i = first; i < end; i++) {
		index->bytes -= index->snapshots[i]->size;
		free(index->snapshots[i]);
	}
	for (size_t i = end; i < index->count; i++)
		index->snapshots[i - (end - first)] = index->snapshots[i];
	index->count -= end - first;
}

void index_offer(struct stack_index *index, const struct tracker *tracker, uint64_t position)
{
	/* Damage may be mended, and is for each reader to see. */
	if (tracker->damaged || tracker->out_of_memory)
		return;

	const struct snapshot *last =
		index_find(index, (struct trail_position){tracker->stream, position});
	uint64_t distance = position - (last ? last->position : 0);
	if (distance < index->spacing)
		return;
	size_t size = snapshot_size(tracker);
	if (size > INDEX_BYTES_MAX / 2 ||
	    (size > 4096 && size > distance / INSTRUCTIONS_PER_BYTE_MIN))
		return;

	while (index->bytes + size > INDEX_BYTES_MAX)
		thin_out(index);
	insert(index, snapshot_take(tracker, position));
	index->changed = true;
}
