#include "qemu/plugin/blocks.h"

#include <stdlib.h>
#include <string.h>

#include "trail/lock.h"

#define BUCKETS_AT_FIRST 4096u
#define SHELF_BLOCKS 4096u

static struct {
	pthread_mutex_t lock;
	struct shared_log *log;
	uint32_t count;
	uint32_t bucket_count; /* a power of two */
	struct plugin_block **buckets;
	/* By number. These never move, so that readers need no lock. */
	struct plugin_block **shelves[SHARED_BLOCKS_MAX / SHELF_BLOCKS];
	bool has_failed;
} table = {.lock = PTHREAD_MUTEX_INITIALIZER};

void blocks_use_log(struct shared_log *log)
{
	table.log = log;
}

static struct plugin_block **place_of(uint32_t number)
{
	return &table.shelves[number / SHELF_BLOCKS][number % SHELF_BLOCKS];
}

const struct plugin_block *blocks_find(uint32_t number)
{
	return *place_of(number);
}

/* A JIT puts many blocks at one address, so the bytes count too. */
static struct plugin_block **bucket_of(const struct shared_block *head, const uint8_t *bytes)
{
	uint64_t hash = head->address ^ head->tag << 32 ^ head->tag >> 32;
	for (size_t at = 0; at < head->size; at += sizeof(hash)) {
		uint64_t word = 0;
		size_t left = head->size - at;
		memcpy(&word, bytes + at, left < sizeof(word) ? left : sizeof(word));
		hash = ((hash << 23 | hash >> 41) ^ word) * 0x9e3779b97f4a7c15u;
	}
	return &table.buckets[hash >> 32 & (table.bucket_count - 1)];
}

static void put_in_bucket(struct plugin_block *block)
{
	struct plugin_block **bucket = bucket_of(&block->head, block->data + block->head.count);
	block->next_in_bucket = *bucket;
	*bucket = block;
}

static bool make_room(void)
{
	if (table.count == SHARED_BLOCKS_MAX)
		return false;
	struct plugin_block ***shelf = &table.shelves[table.count / SHELF_BLOCKS];
	if (!*shelf)
		*shelf = calloc(SHELF_BLOCKS, sizeof(struct plugin_block *));
	if (!*shelf || table.count < table.bucket_count)
		return *shelf;

	uint32_t larger = table.bucket_count ? 4 * table.bucket_count : BUCKETS_AT_FIRST;
	struct plugin_block **buckets = calloc(larger, sizeof(struct plugin_block *));
	if (!buckets)
		return false;
	free(table.buckets);
	table.buckets = buckets;
	table.bucket_count = larger;
	for (uint32_t i = 0; i < table.count; i++)
		put_in_bucket(*place_of(i));
	return true;
}

static bool is_same(const struct plugin_block *block, const struct shared_block *b,
		    const uint8_t *bytes)
{
	const struct shared_block *a = &block->head;
	return a->address == b->address && a->tag == b->tag && a->size == b->size &&
	       a->count == b->count && a->isa == b->isa && a->ending == b->ending &&
	       a->flags == b->flags && memcmp(block->data + a->count, bytes, a->size) == 0;
}

static void fail(const char *why)
{
	if (table.log && !table.has_failed)
		log_record(table.log, SHARED_FAILURE, why, strlen(why), NULL, 0);
	table.has_failed = true;
	log_wake_recorder();
}

struct plugin_block *blocks_define(const struct shared_block *head, const uint8_t *lengths,
				   const uint8_t *bytes)
{
	HOLD_LOCK(&table.lock);
	struct plugin_block *block = table.count ? *bucket_of(head, bytes) : NULL;
	while (block && !is_same(block, head, bytes))
		block = block->next_in_bucket;
	if (block)
		return block;

	size_t data_size = (size_t)head->count + head->size;
	block = make_room() ? malloc(sizeof(*block) + data_size) : NULL;
	if (!block) {
		fail(table.count == SHARED_BLOCKS_MAX
			     ? "the guest has run more than 16,777,216 distinct blocks of code"
			     : "QEMU is out of memory");
		return NULL;
	}
	*block = (struct plugin_block){.head = *head, .number = table.count};
	memcpy(mempcpy(block->data, lengths, head->count), bytes, head->size);
	*place_of(table.count++) = block;
	put_in_bucket(block);
	if (table.log)
		log_record(table.log, SHARED_BLOCK, head, sizeof(*head), block->data, data_size);
	return block;
}

uint32_t blocks_count(void)
{
	return SHARED_LOAD(table.count);
}

void blocks_forget(void)
{
	HOLD_LOCK(&table.lock);
	for (; table.count; table.count--)
		free(*place_of(table.count - 1));
	if (table.buckets)
		memset(table.buckets, 0, table.bucket_count * sizeof(struct plugin_block *));
}

void blocks_log_record(unsigned kind, const void *head, size_t head_size, const void *tail,
		       size_t tail_size)
{
	HOLD_LOCK(&table.lock);
	if (table.log)
		log_record(table.log, kind, head, head_size, tail, tail_size);
}

void blocks_fail(const char *why)
{
	HOLD_LOCK(&table.lock);
	fail(why);
}

uint32_t blocks_lock(void)
{
	pthread_mutex_lock(&table.lock);
	return table.count;
}

void blocks_unlock(void)
{
	pthread_mutex_unlock(&table.lock);
}
