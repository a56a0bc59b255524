/* Decoded code chunks, shared among threads. Those that nobody pins are kept up to a budget, and
 * the longest unused go first. */
#ifndef TRAIL_CODE_CACHE_H
#define TRAIL_CODE_CACHE_H

#include <sys/queue.h>

#include "trail/reader.h"

struct code_page {
	TAILQ_ENTRY(code_page) idle; /* linked while it has no pins */
	struct entry *entry;
	size_t pins;
	size_t memory;
	uint8_t *payload;
	struct trail_block blocks[];
};

/* NULL if out of memory. */
struct code_cache *code_cache_create(void);

/* Every page must be unpinned. Accepts NULL. */
void code_cache_destroy(struct code_cache *cache);

struct trail_error *code_cache_pin(const struct trail *trail, struct entry *entry,
				   struct code_page **out);
void code_cache_unpin(struct code_cache *cache, struct code_page *page);

/* Call it once the catalog's entries have moved. */
void code_cache_relink(struct entry_range entries);

#endif
