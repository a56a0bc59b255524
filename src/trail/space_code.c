/* From a block's number to the block, through the chain of spaces that it was inherited along. */
#include <inttypes.h>
#include <stdlib.h>

#include "trail/code_cache.h"
#include "trail/search.h"

#define PINNED_MEMORY_MAX (256u << 20)

/* The blocks that a space has from one chunk: always its first ones. */
struct segment {
	uint32_t first;
	uint32_t count;
	struct entry *entry;
	struct code_page *page; /* while pinned */
};

struct space_code {
	const struct trail *trail;
	uint32_t space;
	struct segment *segments; /* highest numbers first */
	size_t segment_count;
	struct segment *recent;
	size_t pinned_memory;
};

/* Parents have lower ids than their children, so the chain ends. */
static void list_segments(const struct trail *trail, uint32_t space, struct bytes_out *segments)
{
	uint64_t limit = UINT32_MAX;
	while (space && limit) {
		struct entry_range declared = catalog_find(trail, CHUNK_SPACE, space);
		uint64_t inherited = declared.count ? declared.entries->chunk.count : 0;
		struct entry_range own = catalog_find(trail, CHUNK_CODE, space);
		size_t at = COUNT_LEADING(own.count, own.entries[i].chunk.first < limit);
		for (; at > 0 && own.entries[at - 1].chunk.first >= inherited; at--) {
			struct entry *entry = &own.entries[at - 1];
			uint64_t room = limit - entry->chunk.first;
			struct segment segment = {
				.first = (uint32_t)entry->chunk.first,
				.count = (uint32_t)(entry->chunk.count < room ? entry->chunk.count
									      : room),
				.entry = entry,
			};
			put_bytes(segments, &segment, sizeof(segment));
		}
		limit = inherited < limit ? inherited : limit;
		space = declared.count ? declared.entries->chunk.link : 0;
	}
}

struct trail_error *space_code_open(const struct trail *trail, uint32_t space,
				    struct space_code **out)
{
	struct bytes_out segments = {0};
	list_segments(trail, space, &segments);
	struct space_code *code = segments.failed ? NULL : malloc(sizeof(*code));
	if (!code) {
		bytes_release(&segments);
		return error_no_memory();
	}
	*code = (struct space_code){
		.trail = trail,
		.space = space,
		.segments = (void *)segments.data,
		.segment_count = segments.size / sizeof(struct segment),
	};
	*out = code;
	return NULL;
}

void space_code_unpin(struct space_code *code)
{
	for (size_t i = 0; i < code->segment_count && code->pinned_memory > 0; i++) {
		struct segment *segment = &code->segments[i];
		if (!segment->page)
			continue;
		code->pinned_memory -= segment->page->memory;
		code_cache_unpin(code->trail->cache, segment->page);
		segment->page = NULL;
	}
	code->recent = NULL;
}

void space_code_close(struct space_code *code)
{
	if (!code)
		return;
	space_code_unpin(code);
	free(code->segments);
	free(code);
}

uint32_t space_code_space(const struct space_code *code)
{
	return code->space;
}

static struct trail_error *block_error(const struct space_code *code, uint32_t number,
				       const char *what)
{
	return error_new(TRAIL_ERROR_CORRUPT,
			 "%s: damaged: block %" PRIu32 " of address space %" PRIu32 " is %s",
			 code->trail->info.path, number, code->space, what);
}

static bool segment_has(const struct segment *segment, uint32_t number)
{
	return segment && number - segment->first < segment->count;
}

static struct trail_error *segment_pin(struct space_code *code, struct segment *segment)
{
	if (segment->page)
		return NULL;
	if (code->pinned_memory > PINNED_MEMORY_MAX)
		return error_new(TRAIL_ERROR_UNSUPPORTED,
				 "%s needs more than %u MB of code at once, which is the limit",
				 code->trail->info.path, PINNED_MEMORY_MAX >> 20);
	struct trail_error *err = code_cache_pin(code->trail, segment->entry, &segment->page);
	if (segment->page)
		code->pinned_memory += segment->page->memory;
	return err;
}

struct trail_error *space_code_block(struct space_code *code, uint32_t number,
				     const struct trail_block **out)
{
	if (!segment_has(code->recent, number)) {
		size_t at = COUNT_LEADING(code->segment_count, code->segments[i].first > number);
		if (at == code->segment_count || !segment_has(&code->segments[at], number))
			return block_error(code, number, "missing");
		struct trail_error *err = segment_pin(code, &code->segments[at]);
		if (!code->segments[at].page)
			return err;
		code->recent = &code->segments[at];
	}
	const struct trail_block *block = &code->recent->page->blocks[number - code->recent->first];
	if (block->count == 0)
		return block_error(code, number, "missing");
	*out = block;
	return NULL;
}

struct trail_error *space_code_next_block(struct space_code *code, uint32_t *number,
					  const struct trail_block **out)
{
	size_t left = COUNT_LEADING(code->segment_count,
				    code->segments[i].first + code->segments[i].count > *number);
	while (left > 0) {
		struct segment *segment = &code->segments[--left];
		struct trail_error *err = segment_pin(code, segment);
		if (!segment->page)
			return err;
		uint32_t at = *number > segment->first ? *number - segment->first : 0;
		while (at < segment->count && segment->page->blocks[at].count == 0)
			at++;
		if (at < segment->count) {
			*number = segment->first + at + 1;
			*out = &segment->page->blocks[at];
			return NULL;
		}
	}
	*out = NULL;
	return NULL;
}

struct trail_error *space_code_resolve(struct space_code *code, const struct flow *flow,
				       const struct trail_block **blocks)
{
	for (uint32_t i = 0; i < flow->run_count; i++) {
		struct trail_error *err = space_code_block(code, flow->runs[i].block, &blocks[i]);
		if (err)
			return err;
		if (flow->runs[i].count > blocks[i]->count)
			return block_error(code, flow->runs[i].block, "shorter than a run of it");
	}
	return NULL;
}
