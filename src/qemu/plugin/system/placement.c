#include "qemu/plugin/system/placement.h"

#include <string.h>
#include <sys/mman.h>

#include "isa/classify.h"
#include "qemu/vm_protocol.h"
#include "trail/lock.h"

#define SLAB_BYTES ((size_t)4 << 20)
#define ALIGNMENT 64
#define ALIAS_BUCKET_BITS 18
#define THUMB_IT_REACH 4
#define NO_ADDRESS (UINT64_MAX - 1)

const struct placement placement_nowhere = {.exits = {NO_ADDRESS, NO_ADDRESS}};

static struct {
	pthread_mutex_t lock;
	char *slab; /* starts with the address of the one before */
	size_t used;
	/* Placements other than a translation's first. Readers take no lock. */
	struct placement *aliases[1 << ALIAS_BUCKET_BITS];
	bool has_aliases;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER};

void *translations_allocate(size_t size)
{
	HOLD_LOCK(&pool.lock);
	size = (size + ALIGNMENT - 1) & -(size_t)ALIGNMENT;
	if (!pool.slab || size > SLAB_BYTES - pool.used) {
		char *slab = mmap(NULL, SLAB_BYTES, PROT_READ | PROT_WRITE,
				  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		if (slab == MAP_FAILED) {
			blocks_fail("QEMU is out of memory");
			return NULL;
		}
		madvise(slab, SLAB_BYTES, MADV_HUGEPAGE);
		memcpy(slab, &pool.slab, sizeof(pool.slab));
		pool.slab = slab;
		pool.used = ALIGNMENT;
	}
	pool.used += size;
	return pool.slab + pool.used - size;
}

void translations_drop(void)
{
	HOLD_LOCK(&pool.lock);
	while (pool.slab) {
		char *slab = pool.slab;
		memcpy(&pool.slab, slab, sizeof(pool.slab));
		munmap(slab, SLAB_BYTES);
	}
	if (pool.has_aliases)
		memset(pool.aliases, 0, sizeof(pool.aliases));
	pool.has_aliases = false;
}

static void set_exits(struct placement *placement)
{
	uint64_t end = placement_end(placement);
	uint64_t *exits = placement->exits;
	exits[0] = exits[1] = NO_ADDRESS;
	if (placement->returns_from_exception || placement->count > TRAIL_BLOCK_INSTRUCTIONS_MAX ||
	    placement->ending == TRAIL_ENDING_SYSCALL)
		return;
	if (ending_is_indirect(placement->ending)) {
		placement->leaves_anywhere = true;
		exits[0] = end - placement->last_length;
		exits[1] = placement->needs_twin ? end : NO_ADDRESS;
		return;
	}
	if (ending_is_direct(placement->ending))
		exits[0] = placement->target;
	if (placement->ending == TRAIL_ENDING_BRANCH || placement->ending == TRAIL_ENDING_NONE)
		exits[1] = end;
}

static bool is_covered_by_it(const struct translation *translation)
{
	const struct placement *first = &translation->first;
	if (first->count <= first->mode.conditional_instructions)
		return true;
	const uint8_t *at = translation->data + first->count + first->size - first->last_length;
	for (unsigned back = 1; back <= THUMB_IT_REACH && back < first->count; back++) {
		uint8_t length = translation->data[first->count - 1 - back];
		struct isa_class class;
		at -= length;
		if (isa_classify(TRAIL_ISA_THUMB, at, length, 0, &class) && class.it_count >= back)
			return true;
	}
	return false;
}

static void classify_ending(struct translation *translation)
{
	struct placement *first = &translation->first;
	size_t offset = (size_t)first->size - first->last_length;
	struct isa_class class;
	if (!isa_classify(first->mode.isa, translation->data + first->count + offset,
			  first->last_length, first->address + offset, &class))
		class = (struct isa_class){0};
	translation->is_decoded = class.length == first->last_length;
	if (first->mode.isa == TRAIL_ISA_THUMB && class.ending && is_covered_by_it(translation))
		isa_class_make_conditional(&class);

	first->ending = class.ending;
	first->target = class.target;
	first->needs_twin = isa_class_needs_twin(&class);
	first->returns_from_exception = class.returns_from_exception;
	first->may_reenter = ending_is_direct(class.ending)
				     ? class.target - first->address < first->size
				     : class.ending != TRAIL_ENDING_NONE;
	first->lacks_marker = !first->may_reenter || first->count == 1;
	set_exits(first);
}

struct translation *translation_create(const struct api_tb *tb, struct mode mode,
				       uint64_t address_mask)
{
	uint8_t lengths[TRANSLATION_INSTRUCTIONS_MAX];
	uint8_t bytes[TRANSLATION_INSTRUCTIONS_MAX * ISA_INSTRUCTION_BYTES_MAX];
	size_t count = qemu_plugin_tb_n_insns(tb);
	size_t size = 0;
	if (!count || count > TRANSLATION_INSTRUCTIONS_MAX)
		mode.isa = TRAIL_ISA_UNKNOWN;
	for (size_t i = 0; mode.isa && i < count; i++) {
		lengths[i] = (uint8_t)api_copy_instruction(qemu_plugin_tb_get_insn(tb, i),
							   bytes + size, ISA_INSTRUCTION_BYTES_MAX);
		size += lengths[i];
		if (!lengths[i])
			mode.isa = TRAIL_ISA_UNKNOWN;
	}
	if (!mode.isa)
		count = size = 0;

	struct translation *translation =
		translations_allocate(sizeof(*translation) + count + size);
	if (!translation)
		return NULL;
	translation->latest = &translation->first;
	translation->address_mask = address_mask;
	translation->first = (struct placement){
		.address = qemu_plugin_tb_vaddr(tb),
		.key = KEY_OF_NO_CPU,
		.lacks_marker = true,
		.last_length = count ? lengths[count - 1] : 0,
		.mode = mode,
		.count = (uint16_t)count,
		.size = (uint16_t)size,
		.translation = translation,
	};
	memcpy(mempcpy(translation->data, lengths, count), bytes, size);
	if (count)
		classify_ending(translation);
	return translation;
}

static struct placement *find_alias(struct translation *translation, uint64_t address)
{
	uint64_t hash = ((uintptr_t)translation ^ address) * 0x9e3779b97f4a7c15u;
	struct placement **bucket = &pool.aliases[hash >> (64 - ALIAS_BUCKET_BITS)];
	struct placement *alias = __atomic_load_n(bucket, __ATOMIC_ACQUIRE);
	for (; alias; alias = alias->next_in_bucket) {
		if (alias->translation == translation && alias->address == address)
			return alias;
	}

	/* Two CPUs may both add it, which does no harm. */
	alias = translations_allocate(sizeof(*alias));
	if (!alias)
		return NULL;
	*alias = translation->first;
	alias->target = (alias->target + address - alias->address) & translation->address_mask;
	alias->address = address;
	alias->key = KEY_OF_NO_CPU;
	alias->word = 0;
	alias->may_be_vector = false;
	set_exits(alias);
	HOLD_LOCK(&pool.lock);
	pool.has_aliases = true;
	alias->next_in_bucket = *bucket;
	SHARED_PUBLISH(*bucket, alias);
	return alias;
}

struct placement *placement_at(struct translation *translation, uint64_t address)
{
	struct placement *placement = __atomic_load_n(&translation->latest, __ATOMIC_ACQUIRE);
	if (placement->address == address || !placement->mode.isa)
		return placement;
	placement = translation->first.address == address ? &translation->first
							  : find_alias(translation, address);
	if (placement)
		SHARED_PUBLISH(translation->latest, placement);
	return placement;
}

bool placement_define(struct placement *placement, uint64_t kernel_anchor)
{
	const struct translation *translation = placement->translation;
	const uint8_t *lengths = translation->data;
	const uint8_t *bytes = lengths + placement->count;
	bool is_privileged = placement->mode.level > 0;
	struct shared_block head = {
		.address = placement->address,
		.tag = is_privileged ? kernel_anchor : translation->page_hash,
		.isa = placement->mode.isa,
		.flags = is_privileged ? VM_BLOCK_PRIVILEGED : 0,
	};
	for (unsigned left = placement->count, piece = 0; left; piece++) {
		head.count = (uint8_t)(left < TRAIL_BLOCK_INSTRUCTIONS_MAX
					       ? left
					       : TRAIL_BLOCK_INSTRUCTIONS_MAX);
		left -= head.count;
		head.ending = left ? TRAIL_ENDING_NONE : placement->ending;
		head.size = 0;
		for (unsigned i = 0; i < head.count; i++)
			head.size = (uint16_t)(head.size + lengths[i]);
		placement->pieces[piece] = blocks_define(&head, lengths, bytes);
		if (!placement->pieces[piece])
			return false;
		lengths += head.count;
		bytes += head.size;
		head.address += head.size;
	}
	SHARED_PUBLISH(placement->word, block_whole_run(placement->pieces[0]));

	HOLD_LOCK(&pool.lock);
	if (!placement->may_be_vector && !placement->mode.is_watched)
		SHARED_PUBLISH(placement->key, placement->mode.level);
	return true;
}

struct translation *placement_save_code(const struct placement *placement)
{
	struct translation *copy =
		translations_allocate(sizeof(*copy) + placement->count + placement->size);
	if (!copy)
		return NULL;
	copy->page_hash = placement->pieces[0]->head.tag;
	uint8_t *lengths = copy->data, *bytes = lengths + placement->count;
	for (unsigned i = 0; i * TRAIL_BLOCK_INSTRUCTIONS_MAX < placement->count; i++) {
		const struct plugin_block *piece = placement->pieces[i];
		lengths = mempcpy(lengths, piece->data, piece->head.count);
		bytes = mempcpy(bytes, piece->data + piece->head.count, piece->head.size);
	}
	return copy;
}

void placement_mark_as_vector(struct placement *placement)
{
	if (placement->may_be_vector)
		return;
	HOLD_LOCK(&pool.lock);
	placement->may_be_vector = true;
	placement->key = KEY_OF_NO_CPU;
}

static uint8_t length_of(const struct placement *placement, unsigned instruction)
{
	return placement->pieces[instruction / TRAIL_BLOCK_INSTRUCTIONS_MAX]
		->data[instruction % TRAIL_BLOCK_INSTRUCTIONS_MAX];
}

int placement_instruction_at(const struct placement *placement, uint64_t address)
{
	uint64_t at = placement->address;
	if (address - at >= placement->size)
		return -1;
	unsigned instruction = 0;
	while (at < address)
		at += length_of(placement, instruction++);
	return at == address ? (int)instruction : -1;
}

uint64_t placement_address_of(const struct placement *placement, unsigned instruction)
{
	uint64_t address = placement->address;
	for (unsigned i = 0; i < instruction; i++)
		address += length_of(placement, i);
	return address;
}

static const struct plugin_block *twin_of(struct plugin_block *block)
{
	const struct plugin_block *twin = __atomic_load_n(&block->twin, __ATOMIC_ACQUIRE);
	if (!twin) {
		struct shared_block head = block->head;
		head.ending = TRAIL_ENDING_BRANCH;
		twin = blocks_define(&head, block->data, block->data + head.count);
		SHARED_PUBLISH(block->twin, twin);
	}
	return twin ? twin : block;
}

unsigned placement_runs(const struct placement *placement, unsigned count, bool fell_through,
			uint32_t words[PLACEMENT_PIECES_MAX])
{
	unsigned runs = 0;
	for (; count; runs++) {
		struct plugin_block *piece = placement->pieces[runs];
		unsigned taken = count < piece->head.count ? count : piece->head.count;
		count -= taken;
		words[runs] =
			FLOW_WORD((fell_through && !count ? twin_of(piece) : piece)->number, taken);
	}
	return runs;
}
