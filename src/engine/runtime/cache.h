/* The code cache: translated blocks, the links between them, and the lookup table.
 *
 * Changes need the lock. Threads run translated code meanwhile, so a change is always one aligned
 * store, and memory is reused only when the whole cache is emptied. That waits for every thread to
 * leave: between cache_enter() and cache_leave() a thread may use blocks and exits freely, and must
 * not wait for the lock. */
#ifndef RUNTIME_CACHE_H
#define RUNTIME_CACHE_H

#include "engine/runtime/thread.h"
#include "engine/translator/translate.h"

/* Blocks, exits and ops refer to each other by index, and to code by offset. 0 is none. */
struct block {
	uint64_t pc;
	uint32_t code;
	uint32_t first_op;
	uint32_t next_in_bucket;
	uint32_t next_in_page;
	uint32_t incoming; /* the exits that are linked to it */
	uint32_t entry;	   /* for the lookup table */
	uint32_t entry_miss_site;
	uint32_t next_in_lookup;
	uint16_t size;
	uint16_t popped;
	uint8_t count;
	uint8_t ending;
	uint8_t probe_size;
	bool emulated : 1;
	bool in_lookup : 1;
	bool left_out : 1;
	bool quiet : 1;
};

struct exit {
	uint64_t target;
	uint32_t site;
	union {
		uint32_t next_incoming; /* EXIT_BRANCH */
		uint32_t block;		/* the others: whose exit it is */
	};
	uint8_t kind;
	uint8_t detail;
	uint8_t passes; /* while unlinked */
	bool linked : 1;
	bool stays_unlinked : 1;
} __attribute__((packed, aligned(4)));

/* Why there is no block. */
struct cache_failure {
	int signal;
	int code;
	uint64_t address;
};

/* Takes less than `bytes` if memory is short. */
bool cache_create(uint64_t bytes);

/* No thread may enter it again. */
void cache_destroy(void);

/* Also tells the recorder if block numbers have started again. */
void cache_enter(struct thread *thread);
void cache_leave(struct thread *thread);

/* Inside the cache. */
struct block *cache_find(uint64_t pc);
struct block *cache_block(uint32_t number);
uint32_t cache_block_number(const struct block *block);
struct exit *cache_exit(uint32_t index);
const struct op *cache_ops(const struct block *block);
uint64_t cache_host_pc(const struct block *block);
uint64_t cache_start(void);
uint64_t cache_size(void);
bool cache_contains(uint64_t host_pc);

/* The last block that starts at or before `host_pc`; NULL in the stubs. */
const struct block *cache_block_at(uint64_t host_pc);

/* Under the lock. How often the cache has been emptied; an older exit or block means nothing. */
uint32_t cache_epoch(void);

/* Under the lock. While this stays the same, a partial block is still right. */
uint32_t cache_changes(void);

/* Under the lock, outside the cache. Finds or translates; may empty the cache. */
struct block *cache_get(uint64_t pc, uint64_t stack_pointer, bool for_lookup,
			struct cache_failure *failure);

/* The same for a block of at most `count` instructions, which leaves the cache wherever it ends and
 * is never found again. */
struct block *cache_get_partial(uint64_t pc, uint64_t stack_pointer, uint32_t count,
				struct cache_failure *failure);
void cache_link_all(void);
void cache_unlink_all(void);
void cache_forget_all(void);
void cache_link(uint32_t index, struct block *target);
void cache_forget_block(struct block *block);
void cache_forget_range(uint64_t start, uint64_t end);

#endif
