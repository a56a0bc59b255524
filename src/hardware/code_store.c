#include "hardware/code_store.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "hardware/pt_instruction.h"
#include "isa/classify.h"
#include "trail/flow_aliases.h"
#include "trail/lock.h"

/* Longer blocks make fewer runs, but more of what they decode never runs. */
#define BRANCHES_PER_BLOCK 6u
#define BYTES_PER_BLOCK 512u
#define BLOCKS_MAX FLOW_ALIAS_FIRST
#define FIRST_BUCKET_BITS 10
#define ARENA_BYTES (1u << 18)

struct arena {
	struct arena *older;
	size_t used;
	_Alignas(struct code_block) uint8_t bytes[ARENA_BYTES];
};

struct code_store {
	struct trail_writer *writer;
	pthread_mutex_t writing; /* keeps blocks in order in the file, and guards `space` */
	uint32_t space;
	pthread_mutex_t lock; /* guards all below */
	struct code_block **buckets;
	unsigned bucket_bits;
	uint32_t count;
	struct bytes_out unwritten; /* struct trail_block */
	struct arena *arena;
};

struct draft {
	struct code_block block;
	uint8_t bytes[BYTES_PER_BLOCK];
	uint8_t lengths[TRAIL_BLOCK_INSTRUCTIONS_MAX];
	uint8_t endings[TRAIL_BLOCK_INSTRUCTIONS_MAX];
};

struct code_view code_view_at(struct space *space, uint64_t time)
{
	return (struct code_view){.space = space, .epoch = space_epoch(space, time)};
}

struct trail_error *code_store_create(struct trail_writer *writer, struct code_store **out)
{
	AUTO_FREE struct code_store *store = calloc(1, sizeof(*store));
	if (!store || !(store->buckets = calloc(1u << FIRST_BUCKET_BITS, sizeof(void *))))
		return error_no_memory();
	store->writer = writer;
	store->bucket_bits = FIRST_BUCKET_BITS;
	pthread_mutex_init(&store->writing, NULL);
	pthread_mutex_init(&store->lock, NULL);
	*out = TAKE(store);
	return NULL;
}

void code_store_destroy(struct code_store *store)
{
	for (struct arena *older; store->arena; store->arena = older) {
		older = store->arena->older;
		free(store->arena);
	}
	pthread_mutex_destroy(&store->writing);
	pthread_mutex_destroy(&store->lock);
	bytes_release(&store->unwritten);
	free(store->buckets);
	free(store);
}

static void *allocate(struct code_store *store, size_t size)
{
	size = roundup(size, _Alignof(struct code_block));
	if (!store->arena || ARENA_BYTES - store->arena->used < size) {
		struct arena *arena = malloc(sizeof(*arena));
		if (!arena)
			return NULL;
		arena->older = store->arena;
		arena->used = 0;
		store->arena = arena;
	}
	store->arena->used += size;
	return store->arena->bytes + store->arena->used - size;
}

static struct code_block **bucket_of(const struct code_store *store, uint64_t address)
{
	return &store->buckets[address * 0x9e3779b97f4a7c15u >> (64 - store->bucket_bits)];
}

static void link_block(struct code_store *store, struct code_block *block)
{
	struct code_block **bucket = bucket_of(store, block->facts.address);
	block->next = *bucket;
	*bucket = block;
}

/* If memory runs out, the chains only get longer. */
static void grow_buckets(struct code_store *store)
{
	size_t count = (size_t)1 << store->bucket_bits;
	struct code_block **larger = calloc(4 * count, sizeof(void *));
	if (!larger)
		return;
	AUTO_FREE struct code_block **old = store->buckets;
	store->buckets = larger;
	store->bucket_bits += 2;
	for (size_t i = 0; i < count; i++) {
		for (struct code_block *block = old[i], *next; block; block = next) {
			next = block->next;
			link_block(store, block);
		}
	}
}

/* A later mapping may cover the end of a block that was decoded for another time or process. */
static struct code_block *known_block(const struct code_store *store,
				      const struct code_block *wanted, uint64_t room)
{
	struct code_block *block = *bucket_of(store, wanted->facts.address);
	for (; block; block = block->next)
		if (block->facts.address == wanted->facts.address &&
		    block->binary == wanted->binary && block->facts.isa == wanted->facts.isa &&
		    block->facts.module_offset == wanted->facts.module_offset &&
		    (block->facts.size <= room || block->facts.count == 1))
			break;
	return block;
}

/* Copies it and gives it a number. With the lock held. */
static struct trail_error *keep_block(struct code_store *store, const struct code_block *draft,
				      struct code_block **out)
{
	if (store->count == BLOCKS_MAX)
		return error_new(
			TRAIL_ERROR_UNSUPPORTED,
			"the trace runs over %u distinct blocks; import fewer CPUs at once",
			BLOCKS_MAX);
	size_t count = draft->facts.count;
	struct code_block *block = allocate(store, sizeof(*block) + 2 * count + draft->facts.size);
	if (!block || !bytes_room(&store->unwritten, sizeof(block->facts)))
		return error_no_memory();
	uint8_t *tail = (uint8_t *)(block + 1);
	*block = *draft;
	block->endings = memcpy(tail, draft->endings, count);
	block->facts.lengths = memcpy(tail + count, draft->facts.lengths, count);
	block->facts.bytes = memcpy(tail + 2 * count, draft->facts.bytes, draft->facts.size);
	block->number = store->count++;
	put_bytes(&store->unwritten, &block->facts, sizeof(block->facts));
	*out = block;
	return NULL;
}

static bool classify(const struct trail_block *block, size_t available, struct isa_class *out)
{
	const uint8_t *bytes = block->bytes + block->size;
	size_t left = available - block->size;
	size_t length = block->isa == TRAIL_ISA_X86_64 ? pt_newer_branch_length(bytes, left) : 0;
	if (length) {
		*out = (struct isa_class){.length = (uint8_t)length,
					  .ending = TRAIL_ENDING_INDIRECT_JUMP};
		return true;
	}
	return left && isa_classify(block->isa, bytes, left, block->address + block->size, out);
}

static void decode_instructions(struct draft *draft, size_t available, unsigned most)
{
	struct trail_block *facts = &draft->block.facts;
	unsigned branches = 0;
	unsigned conditional = 0;
	struct isa_class class;
	while (facts->count < most && branches < BRANCHES_PER_BLOCK &&
	       facts->ending <= TRAIL_ENDING_BRANCH && classify(facts, available, &class)) {
		if (conditional)
			isa_class_make_conditional(&class);
		conditional = conditional ? conditional - 1 : class.it_count;
		branches += class.ending == TRAIL_ENDING_BRANCH;
		draft->endings[facts->count] = facts->ending = class.ending;
		draft->lengths[facts->count++] = class.length;
		facts->size += class.length;
	}
}

static void decode(struct draft *draft, const struct code_view *view, uint64_t room)
{
	struct trail_block *facts = &draft->block.facts;
	size_t available = binary_read(draft->block.binary, facts->module_offset, draft->bytes,
				       MIN(room, sizeof(draft->bytes)));
	decode_instructions(draft, available, TRAIL_BLOCK_INSTRUCTIONS_MAX);
	if (facts->count || room >= ISA_INSTRUCTION_BYTES_MAX)
		return;
	/* An instruction that lies in two mappings is a block of its own. */
	available = space_read(view->space, view->epoch.since, facts->address, draft->bytes,
			       ISA_INSTRUCTION_BYTES_MAX);
	decode_instructions(draft, available, 1);
}

static struct trail_error *add_block(struct code_store *store, struct draft *draft, uint64_t room,
				     const struct code_block **out)
{
	struct trail_error *err = binary_module(draft->block.binary, &draft->block.facts.module);
	if (err)
		return err;
	HOLD_LOCK(&store->lock);
	struct code_block *block = known_block(store, &draft->block, room);
	if (!block) {
		if ((err = keep_block(store, &draft->block, &block)))
			return err;
		if (store->count >> store->bucket_bits)
			grow_buckets(store);
		link_block(store, block);
	}
	*out = block;
	return NULL;
}

struct trail_error *code_store_find(struct code_store *store, struct code_view *view,
				    enum trail_isa isa, uint64_t address,
				    const struct code_block **out)
{
	*out = NULL;
	struct space_mapping *mapping = &view->latest;
	if ((address - mapping->address >= mapping->size || !mapping->binary) &&
	    (!space_find(view->space, view->epoch.since, address, mapping) || !mapping->binary))
		return NULL;

	uint64_t into = address - mapping->address;
	uint64_t room = mapping->size - into;
	struct draft draft;
	draft.block = (struct code_block){
		.facts = {.address = address,
			  .module_offset = mapping->offset + into,
			  .bytes = draft.bytes,
			  .lengths = draft.lengths,
			  .generation = view->epoch.number,
			  .isa = (uint8_t)isa},
		.endings = draft.endings,
		.binary = mapping->binary,
	};
	pthread_mutex_lock(&store->lock);
	*out = known_block(store, &draft.block, room);
	pthread_mutex_unlock(&store->lock);
	if (*out || isa == TRAIL_ISA_UNKNOWN)
		return NULL;
	decode(&draft, view, room);
	return draft.block.facts.count ? add_block(store, &draft, room, out) : NULL;
}

struct trail_error *code_store_twin(struct code_store *store, const struct code_block *block,
				    const struct code_block **out)
{
	HOLD_LOCK(&store->lock);
	struct code_block *own = *bucket_of(store, block->facts.address);
	while (own != block)
		own = own->next;
	struct code_block draft = *block;
	draft.facts.ending = TRAIL_ENDING_BRANCH;
	struct trail_error *err = own->twin ? NULL : keep_block(store, &draft, &own->twin);
	if (!err)
		*out = own->twin;
	return err;
}

struct trail_error *code_store_write(struct code_store *store, uint32_t *space)
{
	HOLD_LOCK(&store->writing);
	struct trail_error *err =
		store->space ? NULL : writer_add_space(store->writer, 0, 0, &store->space);
	if (err)
		return err;
	pthread_mutex_lock(&store->lock);
	AUTO_BYTES struct bytes_out blocks = store->unwritten;
	store->unwritten = (struct bytes_out){0};
	pthread_mutex_unlock(&store->lock);
	*space = store->space;
	return writer_add_blocks(store->writer, store->space, (const void *)blocks.data,
				 blocks.size / sizeof(struct trail_block));
}

void code_view_excuse(const struct code_view *view, uint64_t address, char text[CODE_EXCUSE_BYTES])
{
	struct space_mapping mapping;
	uint8_t byte;
	if (!space_find(view->space, view->epoch.since, address, &mapping) || !mapping.binary) {
		snprintf(text, CODE_EXCUSE_BYTES, "no image holds 0x%" PRIx64, address);
		return;
	}
	bool at_hand =
		binary_read(mapping.binary, mapping.offset + address - mapping.address, &byte, 1);
	snprintf(text, CODE_EXCUSE_BYTES, "%s at 0x%" PRIx64 " in %s",
		 at_hand ? "no instruction decodes" : "no code is at hand", address,
		 binary_facts(mapping.binary)->path);
}
