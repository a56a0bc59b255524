/* A ring's address spaces and code. The ring's lock guards all of this, but what a snapshot writes
 * never changes.
 *
 * A page of code is kept while a live space may still run it, or a stretch that ran it is kept. */
#ifndef RECORD_RING_CODE_H
#define RECORD_RING_CODE_H

#include <backtrail/code.h>

#include "record/ring_modules.h"

#define RING_REGION_WORDS 8

struct ring_space {
	uint32_t id;
	uint32_t inherited;
	struct ring_space *parent;
	size_t references;

	/* While it is live. */
	struct ring_table pages; /* that it may still run, inherited ones too */
	struct ring_claim *claims;
	uint32_t block_count;
	uint32_t newest_base;
	uint32_t swept_below;
};

/* One CODE chunk. */
struct ring_page {
	uint32_t first; /* its id in a table */
	uint32_t count;
	struct ring_space *space;
	size_t spaces;	   /* that may still run it */
	size_t stretches;  /* in the ring, that ran it */
	size_t references; /* the spaces, and stretches in the ring or in a snapshot */
	size_t weight;
	uint64_t regions[RING_REGION_WORDS]; /* a bit for each 4 KB that has a block, modulo their
						number */
	struct bytes_in packed;
	size_t module_count;
	struct ring_module *modules[];
};

/* The blocks that one stream may yet hand in: those of the cache as it last saw it, and all that
 * it may have run since without our knowing. */
struct ring_claim {
	struct ring_space *space; /* NULL for none */
	struct ring_claim *next;
	uint32_t base;
	uint32_t end;
	uint32_t unread_from;
	uint32_t next_unread_from;
};

struct ring_code {
	struct ring_modules modules;
	struct ring_table spaces; /* the live ones */
	uint32_t last_space;
	uint64_t added_weight;	 /* of all pages so far */
	uint64_t retired_weight; /* of the pages that only the ring's stretches need */
	uint64_t most_retired;	 /* at one time */
};

struct trail_error *ring_code_add_space(struct ring_code *code, uint32_t parent, uint32_t inherited,
					uint32_t *id);

/* `packed` holds the blocks' chunks. A space that has ended takes none. */
struct trail_error *ring_code_add_pages(struct ring_code *code, uint32_t space_id,
					const struct trail_block *blocks, struct bytes_in packed);

/* Adds the pages of those blocks to `set`. Sets `*complete` to whether all were found. */
struct trail_error *ring_space_gather(const struct ring_space *space, const uint32_t *blocks,
				      size_t count, struct ring_table *set, bool *complete);

/* Adds the pages that may have a block at that address. False if out of memory. */
bool ring_space_gather_near(const struct ring_space *space, uint64_t address,
			    struct ring_table *set);

void ring_space_drop(struct ring_space *space);

/* A stretch holds a page, leaves the ring, and drops the page once no snapshot needs it. */
void ring_page_hold(struct ring_page *page);
void ring_page_leave(struct ring_code *code, struct ring_page *page);
void ring_page_drop(struct ring_code *code, struct ring_page *page);

/* These do what store.h says of the calls that lead to them. */
void ring_claim_move(struct ring_code *code, struct ring_claim *claim, uint32_t space_id);
void ring_claim_set_base(struct ring_code *code, struct ring_claim *claim, uint32_t base);
void ring_claim_note_drained(struct ring_code *code, struct ring_claim *claim);

/* No stretch may be left. */
void ring_code_release(struct ring_code *code);

#endif
