#include "engine/runtime/cache.h"

#include <string.h>
#include <sys/mman.h>

#include "engine/bell.h"
#include "engine/fuzz/fork_server.h"
#include "engine/machine/machine.h"
#include "engine/points/points.h"
#include "engine/runtime/block_source.h"
#include "engine/runtime/channel.h"
#include "engine/runtime/costs.h"
#include "engine/runtime/guest_memory.h"
#include "engine/runtime/probes.h"
#include "engine/runtime/settings.h"
#include "engine/runtime/zydis_link.h"
#include "engine/state/state.h"
#include "engine/translator/emit.h"

#define CACHE_BYTES_MIN ((uint64_t)1 << 20)
#define HUGE_PAGE_BYTES ((uint64_t)2 << 20)
#define BUCKETS (1u << 18)
#define PAGE_BUCKETS (1u << 14)
#define STUB_BYTES 20
#define LOOKUP_MISS_STUB 0

/* The tables are sized for typical code; whichever fills first empties the cache. */
#define CODE_BYTES_PER_EXIT 48
#define CODE_BYTES_PER_OP 8

/* In the runtime's own image, so that translated code can reach them by 32-bit addresses. */
static const void *lookup_table[LOOKUP_ENTRIES];
static const void *const exit_routines[] = {exit_to_runtime, exit_with_borrowed, exit_lookup_miss};

static uint32_t lookup_heads[LOOKUP_ENTRIES];
static uint32_t buckets[BUCKETS];
static uint32_t page_buckets[PAGE_BUCKETS];

static struct {
	uint8_t *code; /* then the stubs, one for each exit */
	uint8_t *stubs;
	uint64_t *literals;
	struct block *blocks;
	struct exit *exits;
	struct op *ops;
	uint64_t code_bytes;
	uint32_t code_used;
	uint32_t literal_count;
	uint32_t block_count; /* blocks[n + 1] is number n */
	uint32_t exit_count;
	uint32_t op_count;
	uint32_t block_base;
	uint32_t generation;
	uint32_t epoch;
	uint32_t changes;
	uint32_t emptying;
} cache;

static void patch(uint32_t site, const uint8_t *target)
{
	uint8_t *place = cache.code + site;
	int32_t distance = (int32_t)(target - (place + sizeof(distance)));
	__asm__ volatile("movl %1, (%0)" : : "r"(place), "r"(distance) : "memory");
}

static uint8_t *write_stub(uint32_t exit, const void *const *routine)
{
	uint8_t *stub = cache.stubs + (size_t)exit * STUB_BYTES;
	struct emitter out = {stub};
	EMIT(&out, 0x65, 0xc7, 0x04, 0x25); /* movl $exit, %gs:... */
	emit_32(&out, CONTEXT_EXIT);
	emit_32(&out, exit);
	EMIT(&out, 0xff, 0x24, 0x25); /* jmp *routine */
	emit_32(&out, (uint32_t)(uintptr_t)routine);
	return stub;
}

static void unlink_exit(uint32_t index)
{
	struct exit *exit = &cache.exits[index];
	patch(exit->site, write_stub(index, &exit_routines[exit->kind == EXIT_CHANGED]));
	exit->linked = false;
	exit->passes = 0;
}

static void clear_lookup_table(void)
{
	for (size_t i = 0; i < LOOKUP_ENTRIES; i++)
		SHARED_PUBLISH(lookup_table[i], exit_lookup_miss);
}

static void *carve(uint8_t **area, uint64_t bytes)
{
	void *start = *area;
	*area += page_up(bytes);
	return start;
}

static uint64_t lay_out(uint8_t *start, uint64_t bytes)
{
	uint8_t *area = start;
	uint64_t blocks = bytes / CODE_BYTES_PER_BLOCK + 1;
	cache.code_bytes = bytes;
	cache.code = carve(&area, bytes);
	cache.stubs = carve(&area, bytes / CODE_BYTES_PER_EXIT * STUB_BYTES);
	cache.literals = carve(&area, blocks * sizeof(*cache.literals));
	cache.blocks = carve(&area, blocks * sizeof(*cache.blocks));
	cache.exits = carve(&area, bytes / CODE_BYTES_PER_EXIT * sizeof(*cache.exits));
	cache.ops = carve(&area, bytes / CODE_BYTES_PER_OP * sizeof(*cache.ops));
	return (uint64_t)(area - start);
}

bool cache_create(uint64_t bytes)
{
	for (bytes = bytes < CACHE_BYTES_MIN ? CACHE_BYTES_MIN : bytes; bytes >= CACHE_BYTES_MIN;
	     bytes /= 2) {
		uint64_t size = lay_out((uint8_t *)PAGE_BYTES, bytes);
		long area = runtime_map(size, PROT_READ | PROT_WRITE | PROT_EXEC);
		if (sys_failed(area))
			continue;

		lay_out((uint8_t *)area, bytes);
		/* Large programs save TLB misses; small ones never pay for clearing a huge page. */
		if (bytes > HUGE_PAGE_BYTES)
			SYS(madvise, cache.code + HUGE_PAGE_BYTES / 2, bytes - HUGE_PAGE_BYTES / 2,
			    MADV_HUGEPAGE);
		emit_for_amd = settings.processor.is_like_amd;
		cache.exit_count = 1;
		write_stub(LOOKUP_MISS_STUB, &exit_routines[2]);
		clear_lookup_table();
		return true;
	}
	memset(&cache, 0, sizeof(cache));
	return false;
}

static void drop_pages(const void *table, size_t size)
{
	uint64_t start = page_up((uint64_t)table);
	SYS(madvise, start, page_down((uint64_t)table + size) - start, MADV_DONTNEED);
}

void cache_destroy(void)
{
	if (cache.code_bytes)
		SYS(munmap, cache.code, lay_out(cache.code, cache.code_bytes));
	memset(&cache, 0, sizeof(cache));
	drop_pages(lookup_table, sizeof(lookup_table));
	drop_pages(lookup_heads, sizeof(lookup_heads));
	drop_pages(buckets, sizeof(buckets));
}

static bool has_room(void)
{
	uint64_t bytes = cache.code_bytes;
	return cache.code_used + BLOCK_HOST_BYTES_MAX + LOOKUP_ENTRY_BYTES_MAX <= bytes &&
	       cache.block_count < bytes / CODE_BYTES_PER_BLOCK &&
	       cache.exit_count + BLOCK_EXITS_MAX + 1 <= bytes / CODE_BYTES_PER_EXIT &&
	       cache.op_count + BLOCK_INSNS_MAX <= bytes / CODE_BYTES_PER_OP;
}

/* With every link cut, each thread leaves at the end of the block that it is in. */
static void empty(void)
{
	SHARED_STORE(cache.emptying, 1);
	clear_lookup_table();
	cache_unlink_all();
	for (struct thread *thread = thread_list(); thread; thread = thread->next) {
		while (SHARED_LOAD(thread->in_cache))
			SYS(sched_yield);
	}

	memset(lookup_heads, 0, sizeof(lookup_heads));
	memset(buckets, 0, sizeof(buckets));
	memset(page_buckets, 0, sizeof(page_buckets));
	cache.block_base += cache.block_count;
	cache.code_used = cache.literal_count = cache.block_count = cache.op_count = 0;
	cache.exit_count = 1;
	cache.epoch++;
	cache.changes++;
	SHARED_STORE(cache.emptying, 0);
}

void cache_enter(struct thread *thread)
{
	for (;;) {
		SHARED_STORE(thread->in_cache, 1);
		if (!SHARED_LOAD(cache.emptying))
			break;
		cache_leave(thread);
		space_lock();
		space_unlock();
	}
	if (thread->block_base != cache.block_base && !settings.replays) {
		struct record_block_base record = {cache.block_base};
		log_record(thread, RECORD_BLOCK_BASE, &record, sizeof(record), NULL);
		thread->block_base = record.base;
	}
}

void cache_leave(struct thread *thread)
{
	SHARED_PUBLISH(thread->in_cache, 0);
}

/* Nearby code gets nearby buckets, which keeps the table's pages and cache lines few. */
static uint32_t *bucket_of(uint64_t pc)
{
	return &buckets[((pc >> 3) + (pc >> 21) * 0x9e37) % BUCKETS];
}

static uint32_t *page_bucket_of(uint64_t pc)
{
	return &page_buckets[pc / PAGE_BYTES % PAGE_BUCKETS];
}

struct block *cache_find(uint64_t pc)
{
	uint32_t index = SHARED_LOAD(*bucket_of(pc));
	while (index && cache.blocks[index].pc != pc)
		index = SHARED_LOAD(cache.blocks[index].next_in_bucket);
	return index ? &cache.blocks[index] : NULL;
}

struct block *cache_block(uint32_t number)
{
	return &cache.blocks[number + 1];
}

uint32_t cache_block_number(const struct block *block)
{
	return (uint32_t)(block - cache.blocks - 1);
}

struct exit *cache_exit(uint32_t index)
{
	return &cache.exits[index];
}

const struct op *cache_ops(const struct block *block)
{
	return &cache.ops[block->first_op];
}

uint64_t cache_host_pc(const struct block *block)
{
	return (uint64_t)cache.code + block->code;
}

uint64_t cache_start(void)
{
	return (uint64_t)cache.code;
}

bool cache_contains(uint64_t host_pc)
{
	return host_pc >= (uint64_t)cache.code && host_pc < (uint64_t)cache.literals;
}

uint32_t cache_epoch(void)
{
	return cache.epoch;
}

uint32_t cache_changes(void)
{
	return cache.changes;
}

const struct block *cache_block_at(uint64_t host_pc)
{
	uint64_t offset = host_pc - (uint64_t)cache.code;
	if (offset >= cache.code_bytes)
		return NULL;
	uint32_t low = 0;
	for (uint32_t high = SHARED_LOAD(cache.block_count); low < high;) {
		uint32_t middle = (low + high + 1) / 2;
		if (cache.blocks[middle].code <= offset)
			low = middle;
		else
			high = middle - 1;
	}
	return low ? &cache.blocks[low] : NULL;
}

void cache_link(uint32_t index, struct block *target)
{
	struct exit *exit = &cache.exits[index];
	if (exit->linked || exit->stays_unlinked)
		return;
	exit->linked = true;
	exit->next_incoming = target->incoming;
	target->incoming = index;
	patch(exit->site, cache.code + target->code);
}

static void add_exit(const struct block_exit *made, uint32_t block, bool is_partial)
{
	uint32_t index = cache.exit_count++;
	cache.exits[index] = (struct exit){
		.target = made->target,
		.site = (uint32_t)(made->site - cache.code),
		.block = block,
		.kind = made->kind,
		.detail = made->detail,
		.stays_unlinked = is_partial,
	};
	struct block *target = made->kind == EXIT_BRANCH && !is_partial && !settings.chaos_seed
				       ? cache_find(made->target)
				       : NULL;
	if (target)
		cache_link(index, target);
	else
		unlink_exit(index);
}

static void report_block(const struct guest_code *guest, const struct translation *made)
{
	uint8_t lengths[BLOCK_INSNS_MAX];
	for (uint32_t i = 0; i < made->count; i++)
		lengths[i] = made->ops[i].length;
	struct code_record record = {
		.address = guest->source.pc,
		.module_offset = guest->module_offset,
		.module = guest->module & ~MODULE_LEFT_OUT,
		.generation = cache.generation,
		.size = (uint16_t)made->size,
		.count = (uint8_t)made->count,
		.ending = made->ending,
	};
	channel_add_block(&record, lengths, guest->bytes);
}

/* Other threads can find the block only once it is whole. */
static struct block *install(uint64_t pc, const uint8_t *code, const struct translation *made,
			     bool is_partial)
{
	uint32_t index = cache.block_count + 1;
	struct block *block = &cache.blocks[index];
	*block = (struct block){
		.pc = pc,
		.code = (uint32_t)(code - cache.code),
		.first_op = cache.op_count,
		.next_in_bucket = *bucket_of(pc),
		.next_in_page = *page_bucket_of(pc),
		.size = (uint16_t)made->size,
		.popped = made->popped,
		.count = (uint8_t)made->count,
		.ending = made->ending,
		.probe_size = made->probe_size,
		.emulated = made->emulated,
		.left_out = made->left_out,
		.quiet = made->quiet,
	};
	memcpy(&cache.ops[cache.op_count], made->ops, made->count * sizeof(*cache.ops));
	cache.op_count += made->count;
	cache.code_used = (uint32_t)(made->code - cache.code);
	cache.literal_count = (uint32_t)(made->literal - cache.literals);
	for (uint32_t i = 0; i < made->exit_count; i++)
		add_exit(&made->exits[i], index - 1, is_partial);

	SHARED_PUBLISH(cache.block_count, index);
	if (is_partial)
		return block;
	*page_bucket_of(pc) = index;
	SHARED_PUBLISH(*bucket_of(pc), index);
	return block;
}

static void set_entry(struct block *block, struct lookup_entry entry)
{
	block->entry = (uint32_t)(entry.start - cache.code);
	block->entry_miss_site = (uint32_t)(entry.miss_site - cache.code);
}

static struct block *translate(uint64_t pc, uint64_t stack_pointer, bool for_lookup,
			       uint32_t count_limit, struct cache_failure *failure)
{
	static struct guest_code guest;
	static struct translation made;
	if (!block_source_read(pc, stack_pointer, &guest, failure))
		return NULL;
	probes_shape_block(&guest);
	guest.source.logs_stamps = settings.logs_stamps;
	guest.source.observes = settings.logs_state || settings.replays;
	guest.source.replays = settings.replays;
	guest.source.ends_at_races = settings.chaos_seed != 0;
	guest.source.count_limit = count_limit;
	points_shape_block(&guest.source);
	fork_server_shape_block(&guest.source);
	guest.source.probed &= !count_limit;
	guest.source.miss_routine = (uint32_t)(uintptr_t)&exit_routines[2];
	guest.source.number = cache.block_count;
	guest.source.lookup_table = (uint32_t)(uintptr_t)lookup_table;

	/* An entry that comes just before its block saves a jump. */
	uint8_t *code = cache.code + cache.code_used;
	struct lookup_entry entry = {.end = code};
	if (for_lookup)
		entry = translate_lookup_entry(code, pc);
	code = entry.end;
	made.code = code;
	made.literal = cache.literals + cache.literal_count;

	zydis_enter();
	enum decode_status status = translate_block(&guest.source, &made);
	zydis_leave();
	if (status != DECODE_OK) {
		block_source_explain(&guest, status, failure);
		return NULL;
	}

	if (settings.replays)
		machine_note_block(guest.source.number, pc);
	else
		report_block(&guest, &made);
	state_note_code(pc, guest.bytes, made.size);
	struct block *block = install(pc, code, &made, count_limit != 0);
	if (for_lookup)
		set_entry(block, entry);
	return block;
}

static void make_entry(struct block *block)
{
	struct lookup_entry entry = translate_lookup_entry(cache.code + cache.code_used, block->pc);
	struct emitter out = {entry.end};
	EMIT(&out, 0xe9);
	emit_distance(&out, cache.code + block->code);
	set_entry(block, entry);
	cache.code_used = (uint32_t)(out.at - cache.code);
}

static const uint8_t *entry_or_miss(uint32_t index)
{
	return index ? cache.code + cache.blocks[index].entry : cache.stubs;
}

static void add_to_lookup(struct block *block)
{
	uint16_t slot = (uint16_t)block->pc;
	if (!block->entry_miss_site)
		make_entry(block);
	block->in_lookup = true;
	block->next_in_lookup = lookup_heads[slot];
	patch(block->entry_miss_site, entry_or_miss(block->next_in_lookup));
	lookup_heads[slot] = (uint32_t)(block - cache.blocks);
	SHARED_PUBLISH(lookup_table[slot], cache.code + block->entry);
}

static void remove_from_lookup(struct block *block)
{
	uint16_t slot = (uint16_t)block->pc;
	struct block *before = &cache.blocks[lookup_heads[slot]];
	block->in_lookup = false;
	if (before == block) {
		lookup_heads[slot] = block->next_in_lookup;
		SHARED_PUBLISH(lookup_table[slot], entry_or_miss(block->next_in_lookup));
		return;
	}
	while (&cache.blocks[before->next_in_lookup] != block)
		before = &cache.blocks[before->next_in_lookup];
	before->next_in_lookup = block->next_in_lookup;
	patch(before->entry_miss_site, entry_or_miss(block->next_in_lookup));
}

struct block *cache_get(uint64_t pc, uint64_t stack_pointer, bool for_lookup,
			struct cache_failure *failure)
{
	if (!has_room())
		empty();
	struct block *block = cache_find(pc);
	if (!block || (for_lookup && !block->in_lookup))
		fork_server_note_miss(pc, for_lookup);
	if (!block) {
		uint64_t start = costs_start();
		block = translate(pc, stack_pointer, for_lookup, 0, failure);
		costs_add_translation(thread_current(), start);
	}
	if (block && for_lookup && !block->in_lookup)
		add_to_lookup(block);
	return block;
}

struct block *cache_get_partial(uint64_t pc, uint64_t stack_pointer, uint32_t count,
				struct cache_failure *failure)
{
	if (!has_room())
		empty();
	return translate(pc, stack_pointer, false, count, failure);
}

void cache_link_all(void)
{
	for (uint32_t i = 1; i < cache.exit_count; i++) {
		const struct exit *exit = &cache.exits[i];
		struct block *target = exit->kind == EXIT_BRANCH && !exit->linked
					       ? cache_find(exit->target)
					       : NULL;
		if (target)
			cache_link(i, target);
	}
}

void cache_unlink_all(void)
{
	for (uint32_t i = 1; i < cache.exit_count; i++) {
		if (cache.exits[i].linked)
			unlink_exit(i);
	}
	for (uint32_t i = 1; i <= cache.block_count; i++)
		cache.blocks[i].incoming = 0;
}

void cache_forget_all(void)
{
	empty();
}

uint64_t cache_size(void)
{
	return (uint64_t)(cache.ops + cache.code_bytes / CODE_BYTES_PER_OP) - cache_start();
}

/* A thread that is inside it runs to its end, as a processor might with what it had fetched. */
void cache_forget_block(struct block *block)
{
	cache.changes++;
	if (cache_find(block->pc) != block)
		return;
	uint32_t *link = bucket_of(block->pc);
	while (&cache.blocks[*link] != block)
		link = &cache.blocks[*link].next_in_bucket;
	SHARED_PUBLISH(*link, block->next_in_bucket);

	for (link = page_bucket_of(block->pc); &cache.blocks[*link] != block;)
		link = &cache.blocks[*link].next_in_page;
	*link = block->next_in_page;

	if (block->in_lookup)
		remove_from_lookup(block);
	for (uint32_t exit = block->incoming; exit; exit = cache.exits[exit].next_incoming)
		unlink_exit(exit);
	cache.generation++;
}

void cache_forget_range(uint64_t start, uint64_t end)
{
	uint32_t generation = cache.generation;
	cache.changes++;
	/* A block that starts on the page before may reach into the range. */
	uint64_t first = page_down(start) - PAGE_BYTES;
	uint64_t pages = (page_up(end) - first) / PAGE_BYTES;
	for (uint64_t i = 0; i < pages && i < PAGE_BUCKETS; i++) {
		for (uint32_t index = *page_bucket_of(first + i * PAGE_BYTES); index;) {
			struct block *block = &cache.blocks[index];
			index = block->next_in_page;
			if (block->pc < end && block->pc + block->size > start)
				cache_forget_block(block);
		}
	}
	if (cache.generation != generation)
		cache.generation = generation + 1;
}
