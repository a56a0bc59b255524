#include "record/ring_code.h"

#include <stdlib.h>
#include <string.h>

#include "trail/packed.h"
#include "trail/search.h"

#define NO_END UINT32_MAX

void ring_space_drop(struct ring_space *space)
{
	while (space && --space->references == 0) {
		struct ring_space *parent = space->parent;
		free(space);
		space = parent;
	}
}

void ring_page_hold(struct ring_page *page)
{
	page->stretches++;
	page->references++;
}

void ring_page_leave(struct ring_code *code, struct ring_page *page)
{
	if (--page->stretches == 0 && page->spaces == 0)
		code->retired_weight -= page->weight;
}

void ring_page_drop(struct ring_code *code, struct ring_page *page)
{
	if (--page->references > 0)
		return;
	for (size_t i = 0; i < page->module_count; i++)
		ring_module_drop(&code->modules, page->modules[i]);
	ring_space_drop(page->space);
	free(page);
}

static bool give_page(struct ring_space *space, struct ring_page *page)
{
	if (!ring_table_add(&space->pages, page))
		return false;
	page->spaces++;
	page->references++;
	return true;
}

static bool is_claimed(const struct ring_space *space, const struct ring_page *page)
{
	uint32_t end = page->first + page->count;
	for (const struct ring_claim *claim = space->claims; claim; claim = claim->next)
		if (end > claim->unread_from || (end > claim->base && page->first < claim->end))
			return true;
	return false;
}

static void retire_unclaimed(struct ring_code *code, struct ring_space *space)
{
	uint64_t retired = 0;
	size_t kept = 0;
	for (size_t i = 0; i < space->pages.count; i++) {
		struct ring_page *page = space->pages.items[i];
		if (is_claimed(space, page)) {
			space->pages.items[kept++] = page;
			continue;
		}
		if (--page->spaces == 0 && page->stretches > 0)
			retired += page->weight;
		ring_page_drop(code, page);
	}
	space->pages.count = kept;
	code->retired_weight += retired;
	if (retired > code->most_retired)
		code->most_retired = retired;
}

/* It has no claims. */
static void end_space(struct ring_code *code, struct ring_space *space)
{
	retire_unclaimed(code, space);
	ring_table_release(&space->pages);
	ring_table_remove(&code->spaces, space);
	ring_space_drop(space);
}

struct trail_error *ring_code_add_space(struct ring_code *code, uint32_t parent, uint32_t inherited,
					uint32_t *id)
{
	if (code->last_space == UINT32_MAX)
		return error_new(TRAIL_ERROR_UNSUPPORTED,
				 "the program has made over 4 billion address spaces");
	struct ring_space *space = malloc(sizeof(*space));
	if (!space)
		return error_no_memory();
	*space = (struct ring_space){
		.id = ++code->last_space, .references = 1, .block_count = inherited};
	if (!ring_table_add(&code->spaces, space)) {
		free(space);
		return error_no_memory();
	}

	space->parent = ring_table_find(&code->spaces, parent);
	if (space->parent) {
		space->parent->references++;
		space->inherited = inherited;
	}
	for (size_t i = 0; space->parent && i < space->parent->pages.count; i++) {
		struct ring_page *page = space->parent->pages.items[i];
		if (page->first < inherited && !give_page(space, page))
			return error_no_memory();
	}
	*id = space->id;
	return NULL;
}

static size_t region_of(uint64_t address)
{
	return address / 4096 % (RING_REGION_WORDS * 64);
}

static bool add_page(struct ring_code *code, struct ring_space *space,
		     const struct trail_block *blocks, uint32_t count, struct bytes_in packed)
{
	AUTO_TABLE struct ring_table modules = {0};
	for (uint32_t i = 0; i < count; i++)
		if ((i == 0 || blocks[i].module != blocks[i - 1].module) &&
		    !ring_modules_gather(&code->modules, blocks[i].module, &modules))
			return false;

	size_t head = sizeof(struct ring_page) + modules.count * sizeof(void *);
	struct ring_page *page = malloc(head + packed.left);
	if (!page)
		return false;
	*page = (struct ring_page){
		.first = space->block_count,
		.count = count,
		.space = space,
		.weight = head + packed.left,
		.packed = {memcpy((char *)page + head, packed.next, packed.left), packed.left},
		.module_count = modules.count,
	};
	if (!give_page(space, page)) {
		free(page);
		return false;
	}
	for (size_t i = 0; i < modules.count; i++)
		ring_module_hold(&code->modules, page->modules[i] = modules.items[i]);
	for (uint32_t i = 0; i < count; i++) {
		size_t region = region_of(blocks[i].address);
		page->regions[region / 64] |= (uint64_t)1 << region % 64;
	}
	space->references++;
	space->block_count += count;
	code->added_weight += page->weight;
	return true;
}

struct trail_error *ring_code_add_pages(struct ring_code *code, uint32_t space_id,
					const struct trail_block *blocks, struct bytes_in packed)
{
	struct ring_space *space = ring_table_find(&code->spaces, space_id);
	struct sealed_chunk sealed;
	for (struct bytes_in one = packed; space && packed_next(&packed, &sealed); one = packed) {
		one.left -= packed.left;
		if (!add_page(code, space, blocks + sealed.chunk.first,
			      (uint32_t)sealed.chunk.count, one))
			return error_no_memory();
	}
	return NULL;
}

static bool page_has(const struct ring_page *page, uint32_t block)
{
	return page && block - page->first < page->count;
}

struct trail_error *ring_space_gather(const struct ring_space *space, const uint32_t *blocks,
				      size_t count, struct ring_table *set, bool *complete)
{
	struct ring_page **pages = (struct ring_page **)space->pages.items;
	struct ring_page *page = NULL;
	for (const uint32_t *block = blocks; block < blocks + count; block++) {
		if (page_has(page, *block))
			continue;
		size_t after = COUNT_LEADING(space->pages.count, pages[i]->first <= *block);
		page = after ? pages[after - 1] : NULL;
		if (!page_has(page, *block)) {
			*complete = false;
			return NULL;
		}
		if (!ring_table_add(set, page))
			return error_no_memory();
	}
	*complete = true;
	return NULL;
}

bool ring_space_gather_near(const struct ring_space *space, uint64_t address,
			    struct ring_table *set)
{
	size_t region = region_of(address);
	for (size_t i = 0; i < space->pages.count; i++) {
		struct ring_page *page = space->pages.items[i];
		if ((page->regions[region / 64] >> region % 64 & 1) && !ring_table_add(set, page))
			return false;
	}
	return true;
}

static uint32_t lowest_unread(const struct ring_space *space)
{
	uint32_t lowest = space->claims ? NO_END : 0;
	for (const struct ring_claim *claim = space->claims; claim; claim = claim->next)
		lowest = claim->unread_from < lowest ? claim->unread_from : lowest;
	return lowest;
}

/* With many threads, one pass serves for all that move on. */
static void sweep(struct ring_code *code, struct ring_space *space)
{
	uint32_t lowest = lowest_unread(space);
	if (lowest <= space->swept_below)
		return;
	space->swept_below = lowest;
	retire_unclaimed(code, space);
}

static void claim_from(struct ring_claim *claim, uint32_t base)
{
	uint32_t newest = claim->space->newest_base;
	claim->base = claim->unread_from = claim->next_unread_from = base;
	claim->end = base < newest ? newest : NO_END;
}

void ring_claim_move(struct ring_code *code, struct ring_claim *claim, uint32_t space_id)
{
	struct ring_space *old = claim->space;
	struct ring_space *space = ring_table_find(&code->spaces, space_id);
	if (space == old)
		return;
	if (old) {
		struct ring_claim **link = &old->claims;
		while (*link != claim)
			link = &(*link)->next;
		*link = claim->next;
		(old->claims ? sweep : end_space)(code, old);
	}
	claim->space = space;
	if (space) {
		claim_from(claim, lowest_unread(space));
		claim->next = space->claims;
		space->claims = claim;
	}
}

void ring_claim_set_base(struct ring_code *code, struct ring_claim *claim, uint32_t base)
{
	struct ring_space *space = claim->space;
	if (!space)
		return;
	if (base > space->newest_base) {
		space->newest_base = base;
		for (struct ring_claim *other = space->claims; other; other = other->next)
			other->end = other->end == NO_END ? base : other->end;
	}
	claim_from(claim, base);
	sweep(code, space);
}

/* The cache is emptied only once every thread has left it. So a drain that begins after a base was
 * seen finds all that the stream ran below that base, except perhaps at the stream's own. */
void ring_claim_note_drained(struct ring_code *code, struct ring_claim *claim)
{
	if (!claim->space)
		return;
	bool moves = claim->unread_from != claim->next_unread_from;
	claim->unread_from = claim->next_unread_from;
	claim->next_unread_from = claim->space->newest_base;
	if (moves)
		sweep(code, claim->space);
}

void ring_code_release(struct ring_code *code)
{
	while (code->spaces.count) {
		struct ring_space *space = code->spaces.items[code->spaces.count - 1];
		space->claims = NULL;
		end_space(code, space);
	}
	ring_table_release(&code->spaces);
	ring_modules_release(&code->modules);
}
