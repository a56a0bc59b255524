#include "trail/code_cache.h"

#include "base/cleanup.h"
#include "trail/code_codec.h"
#include "trail/lock.h"

#define IDLE_MEMORY_MAX (64u << 20)

struct code_cache {
	pthread_mutex_t lock;
	TAILQ_HEAD(, code_page) idle; /* oldest first */
	size_t idle_memory;
};

struct code_cache *code_cache_create(void)
{
	struct code_cache *cache = calloc(1, sizeof(*cache));
	if (cache) {
		pthread_mutex_init(&cache->lock, NULL);
		TAILQ_INIT(&cache->idle);
	}
	return cache;
}

static void page_destroy(struct code_page *page)
{
	free(page->payload);
	free(page);
}

static void leave_idle(struct code_cache *cache, struct code_page *page)
{
	TAILQ_REMOVE(&cache->idle, page, idle);
	cache->idle_memory -= page->memory;
}

static void shrink(struct code_cache *cache, size_t budget)
{
	while (cache->idle_memory > budget) {
		struct code_page *page = TAILQ_FIRST(&cache->idle);
		leave_idle(cache, page);
		page->entry->page = NULL;
		page_destroy(page);
	}
}

void code_cache_destroy(struct code_cache *cache)
{
	if (!cache)
		return;
	shrink(cache, 0);
	pthread_mutex_destroy(&cache->lock);
	free(cache);
}

static struct trail_error *page_load(const struct trail *trail, struct entry *entry,
				     struct code_page **out)
{
	const struct chunk *chunk = &entry->chunk;
	AUTO_FREE uint8_t *payload = NULL;
	struct trail_error *err = chunk_load(trail, chunk, &payload);
	if (err)
		return err;
	size_t size = sizeof(struct code_page) + (size_t)chunk->count * sizeof(struct trail_block);
	AUTO_FREE struct code_page *page = calloc(1, size);
	if (!page)
		return error_no_memory();

	struct bytes_in in = {payload, chunk->raw_size, false};
	blocks_decode(&in, page->blocks, (size_t)chunk->count);
	if (in.failed)
		return chunk_damaged(trail, chunk, "its blocks don't decode");
	page->entry = entry;
	page->memory = size + chunk->raw_size;
	page->payload = TAKE(payload);
	*out = TAKE(page);
	return NULL;
}

/* Pins the entry's page. If it has none, `fresh`, which may be NULL, becomes that page. */
static struct code_page *pin(struct code_cache *cache, struct entry *entry, struct code_page *fresh)
{
	HOLD_LOCK(&cache->lock);
	if (!entry->page)
		entry->page = fresh;
	else if (entry->page->pins == 0)
		leave_idle(cache, entry->page);
	if (entry->page)
		entry->page->pins++;
	return entry->page;
}

struct trail_error *code_cache_pin(const struct trail *trail, struct entry *entry,
				   struct code_page **out)
{
	struct code_page *page = pin(trail->cache, entry, NULL);
	if (!page) {
		/* Decoding is outside the lock, so another thread may get there first. */
		struct code_page *fresh = NULL;
		struct trail_error *err = page_load(trail, entry, &fresh);
		if (!fresh)
			return err;
		page = pin(trail->cache, entry, fresh);
		if (page != fresh)
			page_destroy(fresh);
	}
	*out = page;
	return NULL;
}

void code_cache_unpin(struct code_cache *cache, struct code_page *page)
{
	HOLD_LOCK(&cache->lock);
	if (--page->pins > 0)
		return;
	TAILQ_INSERT_TAIL(&cache->idle, page, idle);
	cache->idle_memory += page->memory;
	shrink(cache, IDLE_MEMORY_MAX);
}

void code_cache_relink(struct entry_range entries)
{
	for (size_t i = 0; i < entries.count; i++)
		if (entries.entries[i].page)
			entries.entries[i].page->entry = &entries.entries[i];
}
