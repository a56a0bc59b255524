/* The numbered blocks of this QEMU's one address space. Any thread may call these. */
#ifndef QEMU_PLUGIN_BLOCKS_H
#define QEMU_PLUGIN_BLOCKS_H

#include "qemu/plugin/log.h"

/* It lives as long as QEMU does. */
struct plugin_block {
	struct shared_block head;
	uint32_t number;
	struct plugin_block *next_in_bucket;
	const struct plugin_block *twin; /* for the caller to set: see isa/classify.h */
	uint8_t data[];			 /* its lengths, then its bytes */
};

/* Names the code log. After a fork, the blocks so far keep their numbers. */
void blocks_use_log(struct shared_log *log);

/* Gives the block that is equal in every field of `head` but `generation`, and in its bytes, and
 * logs it first if it is new. NULL if memory or numbers ran out: the recording has then failed. */
struct plugin_block *blocks_define(const struct shared_block *head, const uint8_t *lengths,
				   const uint8_t *bytes);

const struct plugin_block *blocks_find(uint32_t number);

uint32_t blocks_count(void);

/* Frees them all, for a new space to number its own from 0. No other thread may be running. */
void blocks_forget(void);

/* Adds another kind of record to the code log. */
void blocks_log_record(unsigned kind, const void *head, size_t head_size, const void *tail,
		       size_t tail_size);

/* Ends the recording with this message. The guest runs on. */
void blocks_fail(const char *why);

/* Around a fork. The first returns how many blocks there are. */
uint32_t blocks_lock(void);
void blocks_unlock(void);

static inline uint32_t block_whole_run(const struct plugin_block *block)
{
	return FLOW_WORD(block->number, block->head.count);
}

#endif
