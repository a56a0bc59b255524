#include "analysis/stack_pieces.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/mman.h>

#include "base/array.h"
#include "isa/stack_pointer.h"
#include "trail/chunks.h"

/* A short trail would spend more on faulting in a large cache than it saved. */
#define CACHE_SIZE_SHORT (1u << 14)
#define CACHE_SIZE_LONG (1u << 18)
#define LONG_INSTRUCTIONS_MIN (1u << 28)

#define BLOCKS_PER_PIECE 4u

#define ROLE_KNOWN 0x8000u
#define BLOCKS_PINNED_MAX 4096u
#define MAPPINGS_MAX 4096u

/* One cache line answers for every run of a block, as far as its first function and `ends` reach.
 */
struct cached_block {
	uint64_t address;
	uint64_t offset;
	uint32_t module;
	uint32_t function;
	uint32_t number;
	uint32_t space;
	uint16_t traits[2]; /* of a run that stops short, and of the whole block */
	uint8_t exit;
	uint8_t count;
	uint8_t reach;
	uint8_t ends[25]; /* the bytes in so many instructions */
};

_Static_assert(sizeof(struct cached_block) == 64, "it fills a cache line");

/* For the pieces that a cached block does not reach. */
struct cached_piece {
	struct piece piece;
	uint32_t space;
	uint32_t run_count;
};

/* Addresses whose offsets in a module are known, since code ran at both ends. */
struct mapping {
	uint64_t low;
	uint64_t high;
	uint64_t bias;
	uint32_t module;
};

struct cutter {
	const struct trail *trail;
	struct symbols *symbols;
	struct space_code *code;
	uint32_t space;

	struct cached_block *blocks;
	uint32_t block_mask;
	struct cached_piece *cache;
	uint32_t cache_mask;
	uint16_t *roles; /* by function */
	size_t role_capacity;
	uint32_t hidden_function; /* 0 until it is needed */

	struct mapping *mappings;
	size_t mapping_count;
	size_t mapping_capacity;
	uint32_t mapped_space;
};

/* Names come without their leading underscores. */
static const struct {
	const char *pattern;
	uint16_t role;
} roles[] = {
	{"x86_indirect_thunk*", PIECE_STUB},
	{"x86_return_thunk", PIECE_STUB},
	{"llvm_retpoline_*", PIECE_STUB},
	{"dl_runtime_resolve*", PIECE_STUB},
	{"setjmp", PIECE_SETJMP},
	{"sigsetjmp", PIECE_SETJMP},
	{"getcontext", PIECE_SETJMP},
	{"longjmp*", PIECE_UNWINDER},
	{"siglongjmp", PIECE_UNWINDER},
	{"Unwind_RaiseException", PIECE_UNWINDER},
	{"Unwind_Resume*", PIECE_UNWINDER},
	{"Unwind_ForcedUnwind", PIECE_UNWINDER},
	{"Unwind_Find_FDE", PIECE_FINDS_FRAME},
	{"swapcontext", PIECE_SWITCH},
	{"setcontext", PIECE_SWITCH},
};

struct trail_error *cutter_create(const struct trail *trail, struct symbols *symbols,
				  struct cutter **out)
{
	struct cutter *cutter = calloc(1, sizeof(*cutter));
	uint32_t size = trail_info(trail)->instructions < LONG_INSTRUCTIONS_MIN ? CACHE_SIZE_SHORT
										: CACHE_SIZE_LONG;
	struct cached_piece *cache = calloc(size / BLOCKS_PER_PIECE, sizeof(*cache));
	size_t bytes = size * sizeof(struct cached_block);
	void *blocks = cutter && cache ? mmap(NULL, bytes, PROT_READ | PROT_WRITE,
					      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
				       : MAP_FAILED;
	if (blocks == MAP_FAILED) {
		free(cutter);
		free(cache);
		return error_no_memory();
	}
	madvise(blocks, bytes, MADV_HUGEPAGE);
	*cutter = (struct cutter){.trail = trail,
				  .symbols = symbols,
				  .blocks = blocks,
				  .block_mask = size - 1,
				  .cache = cache,
				  .cache_mask = size / BLOCKS_PER_PIECE - 1};
	*out = cutter;
	return NULL;
}

void cutter_destroy(struct cutter *cutter)
{
	if (!cutter)
		return;
	space_code_close(cutter->code);
	munmap(cutter->blocks, (cutter->block_mask + 1) * sizeof(*cutter->blocks));
	free(cutter->cache);
	free(cutter->roles);
	free(cutter->mappings);
	free(cutter);
}

struct trail_error *cutter_enter(struct cutter *cutter, uint32_t space)
{
	if (cutter->code && cutter->space == space) {
		space_code_unpin(cutter->code);
		return NULL;
	}
	space_code_close(cutter->code);
	cutter->code = NULL;
	cutter->space = space;
	return space_code_open(cutter->trail, space, &cutter->code);
}

static uint16_t role_by_name(const struct cutter *cutter, const struct symbol_function *function)
{
	const char *name = function->linkage_name + strspn(function->linkage_name, "_");
	if (function->flags & SYMBOL_PLT) {
		/* Where the callee was left out, its stub is all that there is to go by. */
		if (!trail_leaves_modules_out(cutter->trail))
			return PIECE_STUB;
		if (!strcmp(name, "setjmp@plt") || !strcmp(name, "sigsetjmp@plt") ||
		    !strcmp(name, "getcontext@plt"))
			return PIECE_STUB | PIECE_SETJMP;
		return PIECE_STUB | (strcmp(name, "[bind]@plt") ? 0 : PIECE_BINDS);
	}

	for (size_t i = 0; i < ARRAY_LENGTH(roles); i++)
		if (name[0] == roles[i].pattern[0] && fnmatch(roles[i].pattern, name, 0) == 0)
			return roles[i].role;
	return 0;
}

bool cutter_throws(const struct cutter *cutter, uint32_t function)
{
	static const char *const patterns[] = {"*longjmp*@plt", "__cxa_*throw@plt",
					       "_Unwind_Resume@plt"};
	const char *name = symbols_function_by_id(cutter->symbols, function)->linkage_name;
	for (size_t i = 0; i < ARRAY_LENGTH(patterns); i++)
		if (fnmatch(patterns[i], name, 0) == 0)
			return true;
	return false;
}

static uint16_t role_of(struct cutter *cutter, const struct symbol_function *function)
{
	size_t known = cutter->role_capacity;
	if (function->id >= known) {
		if (!ARRAY_RESERVE(cutter->roles, cutter->role_capacity, (size_t)function->id + 1))
			return role_by_name(cutter, function);
		memset(cutter->roles + known, 0,
		       (cutter->role_capacity - known) * sizeof(uint16_t));
	}
	uint16_t *role = &cutter->roles[function->id];
	if (!*role)
		*role = role_by_name(cutter, function) | ROLE_KNOWN;
	return *role & (uint16_t)~ROLE_KNOWN;
}

bool cutter_is_unwinder(struct cutter *cutter, uint32_t function)
{
	return role_of(cutter, symbols_function_by_id(cutter->symbols, function)) & PIECE_UNWINDER;
}

static struct piece piece_at(struct cutter *cutter, struct stack_place place, uint64_t *same_until)
{
	const struct symbol_function *function =
		symbols_function(cutter->symbols, place.module, place.offset, same_until);
	uint16_t traits = role_of(cutter, function);
	if (function->flags & SYMBOL_UNBOUNDED)
		traits |= PIECE_UNBOUNDED;
	else if (place.offset == function->start ||
		 place.offset == function->start + function->local_entry)
		traits |= PIECE_ENTRY;
	return (struct piece){
		.address = place.address,
		.last = {place.address, place.offset, place.module, 0},
		.function = function->id,
		.traits = traits,
	};
}

static enum piece_exit exit_of(enum trail_ending ending)
{
	switch (ending) {
	case TRAIL_ENDING_CALL:
	case TRAIL_ENDING_INDIRECT_CALL:
		return EXIT_CALL;
	case TRAIL_ENDING_RETURN:
		return EXIT_RETURN;
	case TRAIL_ENDING_INDIRECT_JUMP:
		return EXIT_INDIRECT;
	default:
		return EXIT_DIRECT;
	}
}

struct piece cutter_hidden(struct cutter *cutter, enum trail_ending ending)
{
	if (!cutter->hidden_function)
		cutter->hidden_function =
			symbols_function(cutter->symbols, SYMBOLS_FILTERED, 0, NULL)->id;
	return (struct piece){
		.address = HIDDEN_ADDRESS,
		.last = {.end = HIDDEN_ADDRESS, .module = SYMBOLS_FILTERED},
		.function = cutter->hidden_function,
		.traits = PIECE_HIDDEN,
		.exit = (uint8_t)exit_of(ending),
	};
}

static struct piece cut_block(struct cutter *cutter, const struct trail_block *block,
			      uint32_t first, uint32_t end)
{
	struct stack_place place = {block->address, block_offset(block), block->module};
	for (uint32_t i = 0; i < first; i++) {
		place.address += block->lengths[i];
		place.offset += block->lengths[i];
	}

	uint64_t same_until;
	struct piece piece = piece_at(cutter, place, &same_until);
	uint32_t next = first;
	do {
		piece.last.length = block->lengths[next++];
		piece.last.end += piece.last.length;
		piece.last.end_offset += piece.last.length;
	} while (next < end && piece.last.end_offset < same_until);

	piece.first = (uint8_t)first;
	piece.count = (uint8_t)(next - first);
	if (next == block->count)
		piece.exit = (uint8_t)exit_of(block->ending);
	if ((piece.exit == EXIT_RETURN || piece.exit == EXIT_INDIRECT) &&
	    isa_may_load_stack_pointer(block))
		piece.traits |= PIECE_LOADS_SP;
	return piece;
}

static struct cached_piece *cache_slot(const struct cutter *cutter, struct flow_run run,
				       uint32_t first)
{
	uint32_t slot = run.block + run.count * 7919 + first * 104729 + cutter->space * 40503;
	return &cutter->cache[slot & cutter->cache_mask];
}

static __attribute__((noinline)) struct trail_error *
cut_far(struct cutter *cutter, struct flow_run run, uint32_t first, struct piece *out)
{
	struct cached_piece *cached = cache_slot(cutter, run, first);
	if (cached->piece.block != run.block || cached->run_count != run.count ||
	    cached->piece.first != first || cached->space != cutter->space) {
		const struct trail_block *block;
		struct trail_error *err = space_code_block(cutter->code, run.block, &block);
		if (err)
			return err;
		if (run.count > block->count)
			return error_new(TRAIL_ERROR_CORRUPT, "%s: a run is longer than its block",
					 trail_info(cutter->trail)->path);

		*cached = (struct cached_piece){cut_block(cutter, block, first, run.count),
						cutter->space, run.count};
		cached->piece.block = run.block;
	}
	*out = cached->piece;
	return NULL;
}

/* Blocks that run together were numbered together, so they stay near in the cache. */
static struct cached_block *block_slot(const struct cutter *cutter, uint32_t number)
{
	return &cutter->blocks[(number + cutter->space * 40503) & cutter->block_mask];
}

static __attribute__((noinline)) struct trail_error *
cache_block(struct cutter *cutter, uint32_t number, struct cached_block *out)
{
	const struct trail_block *block;
	struct trail_error *err = space_code_block(cutter->code, number, &block);
	if (err)
		return err;
	struct piece piece = cut_block(cutter, block, 0, block->count);
	*out = (struct cached_block){
		.address = block->address,
		.offset = block_offset(block),
		.module = block->module,
		.function = piece.function,
		.number = number,
		.space = cutter->space,
		.traits = {piece.traits & (uint16_t)~PIECE_LOADS_SP, piece.traits},
		.exit = piece.exit,
		.count = (uint8_t)block->count,
	};
	for (unsigned i = 0, end = 0; i < piece.count && i + 1 < sizeof(out->ends) &&
				      (end += block->lengths[i]) <= UINT8_MAX;
	     i++)
		out->ends[++out->reach] = (uint8_t)end;
	return NULL;
}

void cutter_prefetch(const struct cutter *cutter, struct flow_run run)
{
	__builtin_prefetch(block_slot(cutter, run.block));
	if (run.count >= sizeof(cutter->blocks->ends))
		__builtin_prefetch(&cache_slot(cutter, run, 0)->piece.block);
}

struct trail_error *cutter_cut(struct cutter *cutter, struct flow_run run, uint32_t first,
			       struct piece *out)
{
	struct cached_block *block = block_slot(cutter, run.block);
	if (block->number != run.block || block->space != cutter->space || !block->count) {
		struct trail_error *err = cache_block(cutter, run.block, block);
		if (err)
			return err;
	}
	if (first || run.count > block->reach)
		return cut_far(cutter, run, first, out);

	bool whole = run.count == block->count;
	uint32_t size = block->ends[run.count];
	*out = (struct piece){
		.address = block->address,
		.last = {block->address + size, block->offset + size, block->module,
			 size - block->ends[run.count - 1]},
		.function = block->function,
		.block = run.block,
		.traits = block->traits[whole],
		.exit = (uint8_t)(block->exit * whole),
		.count = (uint8_t)run.count,
	};
	return NULL;
}

static void note_mapping(struct cutter *cutter, const struct trail_block *block)
{
	struct mapping seen = {block->address, block->address + block->size,
			       block->address - block->module_offset, block->module};
	for (size_t i = cutter->mapping_count; i-- > 0;) {
		struct mapping *known = &cutter->mappings[i];
		if (known->module == seen.module && known->bias == seen.bias) {
			known->low = seen.low < known->low ? seen.low : known->low;
			known->high = seen.high > known->high ? seen.high : known->high;
			return;
		}
	}
	if (cutter->mapping_count < MAPPINGS_MAX &&
	    ARRAY_RESERVE(cutter->mappings, cutter->mapping_capacity, cutter->mapping_count + 1))
		cutter->mappings[cutter->mapping_count++] = seen;
}

static void find_mappings(struct cutter *cutter)
{
	if (!cutter->code || cutter->mapped_space == cutter->space)
		return;
	cutter->mapped_space = cutter->space;
	cutter->mapping_count = 0;

	const struct trail_block *block = NULL;
	struct trail_error *end;
	for (uint32_t i = 0, number = 0;
	     !(end = space_code_next_block(cutter->code, &number, &block)) && block; i++) {
		if (block->module)
			note_mapping(cutter, block);
		if (i % BLOCKS_PINNED_MAX == 0)
			space_code_unpin(cutter->code);
	}
	trail_error_destroy(end);
}

/* The layers of anonymous code interleave, so only a named function says which is meant. */
static bool could_hold(struct cutter *cutter, const struct mapping *mapping, uint64_t address)
{
	return !symbols_module_is_anonymous(cutter->symbols, mapping->module) ||
	       !(symbols_function(cutter->symbols, mapping->module, address - mapping->bias, NULL)
			 ->flags &
		 SYMBOL_UNBOUNDED);
}

/* NULL also where different modules took turns at the address. */
static const struct mapping *only_mapping(struct cutter *cutter, uint64_t address)
{
	find_mappings(cutter);
	const struct mapping *found = NULL;
	for (size_t i = 0; cutter->code && i < cutter->mapping_count; i++) {
		if (address < cutter->mappings[i].low || address > cutter->mappings[i].high)
			continue;
		if (!could_hold(cutter, &cutter->mappings[i], address))
			continue;
		if (found)
			return NULL;
		found = &cutter->mappings[i];
	}
	return found;
}

struct piece cutter_point(struct cutter *cutter, const struct piece *previous, uint64_t address)
{
	const struct site *near = &previous->last;
	struct stack_place place = {address, address, 0};
	/* Nothing is mapped in units smaller than a page. */
	if (near->end && address / 4096 == (near->end - near->length) / 4096 &&
	    !(previous->traits & PIECE_WILD)) {
		place.module = near->module;
		place.offset = near->end_offset + (address - near->end);
		struct piece piece = piece_at(cutter, place, NULL);
		if (piece.function == previous->function ||
		    !symbols_module_is_anonymous(cutter->symbols, place.module))
			return piece;
		place = (struct stack_place){address, address, 0};
	}

	const struct mapping *mapping = only_mapping(cutter, address);
	if (mapping)
		place = (struct stack_place){address, address - mapping->bias, mapping->module};
	struct piece piece = piece_at(cutter, place, NULL);
	if (!mapping)
		piece.traits |= PIECE_WILD;
	return piece;
}
