/* Turns a machine's notes of pages into a region's memory: what it starts with, what new mappings
 * put there later, and what other threads changed meanwhile. */
#ifndef EXTRACT_PAGE_HISTORY_H
#define EXTRACT_PAGE_HISTORY_H

#include "analysis/pair_map.h"
#include "engine/page_protocol.h"
#include "extract/capture.h"

struct known_page {
	uint64_t address;
	uint64_t use;	  /* by the region */
	uint8_t *initial; /* NULL until the region comes to it */
	uint8_t *current; /* NULL while it is `initial` */
	bool is_fetched;  /* for any thread: the region may run another's translations */
};

/* The page had other bytes when the region came back to it, having got as far as `index`. */
struct page_renewal {
	uint64_t address;
	uint64_t index;
	uint8_t *bytes;
	size_t first; /* of those that differ */
	size_t end;
};

struct foreign_write {
	struct payload_range range;
	uint32_t stream;
	uint64_t index; /* the region's own position at the time */
};

/* Start with {.span = span}. */
struct page_history {
	struct region_span span;
	uint64_t own_index;	/* as of the latest note from the region's thread */
	struct pair_map places; /* from 1, in `pages` */
	struct known_page *pages;
	size_t page_count;
	struct page_renewal *renewals;
	size_t renewal_count;
	struct foreign_write *foreign;
	size_t foreign_count;
	size_t capacities[3];
};

/* A page_visitor. */
struct trail_error *page_history_note(void *context, const struct page_note *note,
				      const uint8_t *bytes);

/* Moves the region's pages to the capture, in order, and keeps only the foreign writes to those. */
struct trail_error *page_history_finish(struct page_history *history, struct capture *capture);

void page_history_release(struct page_history *history);

#endif
