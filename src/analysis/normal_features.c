/* A sequence is three calls in a row made by one frame, so a signal, another coroutine or a callee
 * that runs in between does not change it. */
#include <string.h>

#include "analysis/normal_model.h"
#include "analysis/shared_code.h"
#include "analysis/stack_pass.h"
#include "base/array.h"
#include "isa/classify.h"

#define PIECES_CACHED (1u << 15)
#define HISTORY 2
#define MIX UINT64_C(0xd6e8feb86659fd93)

/* The latest calls that a frame made. */
struct history {
	uint64_t callees[HISTORY];
	uint8_t known; /* how many of them are; the start of a call counts as that many blanks */
};

struct known_piece {
	struct pair tag;
	uint64_t first; /* the identities of its first and last instructions */
	uint64_t last;
	bool is_ignored;
	bool may_jump; /* it ends in a conditional transfer */
};

struct thread {
	struct history *frames;
	size_t capacity;
	struct known_piece previous;
};

struct known_function {
	uint64_t identity; /* 0 until it is needed */
	bool is_ignored;
};

struct feature_finder {
	bool keeps_libraries;
	feature_fn *found;
	void *context;
	const struct act_source *source;
	struct code_identities identities;
	struct pair_map seen;
	struct thread *threads;
	size_t thread_capacity;
	struct known_function *functions;
	size_t function_capacity;
	bool is_stopped;
	bool is_out_of_memory;
	struct known_piece pieces[PIECES_CACHED];
};

/* Makes room in an array whose every item is in use. New ones are zero. */
#define RESERVE_ZEROED(finder, items, capacity, needed) \
	({ \
		size_t old_ = (capacity); \
		bool done_ = ARRAY_RESERVE(items, capacity, needed); \
		if ((capacity) > old_) \
			memset((items) + old_, 0, ((capacity)-old_) * sizeof(*(items))); \
		(finder)->is_out_of_memory |= !done_; \
		done_; \
	})

static bool goes_on(const struct feature_finder *finder)
{
	return !finder->is_stopped && !finder->is_out_of_memory;
}

static struct pair key_of(enum feature_kind kind, uint64_t first, uint64_t second)
{
	return (struct pair){first, second << 2 | kind};
}

static void add(struct feature_finder *finder, struct feature feature)
{
	if (pair_map_get(&finder->seen, feature.key) || !goes_on(finder))
		return;
	feature.kind = feature.key.second & 3;
	finder->is_out_of_memory = !pair_map_add(&finder->seen, feature.key, 1);
	finder->is_stopped = finder->found && !finder->found(finder->context, &feature);
}

static uint64_t identify_place(struct feature_finder *finder, struct stack_place place)
{
	struct pair key =
		code_key(code_identity_of(&finder->identities, place.module), place.offset);
	return key.first * MIX + key.second;
}

static void add_edge(struct feature_finder *finder, struct trail_position at,
		     struct stack_place from, struct stack_place to)
{
	struct pair key =
		key_of(FEATURE_EDGE, identify_place(finder, from), identify_place(finder, to));
	add(finder, (struct feature){.key = key, at, from, to});
}

/* By name, so that a library can be upgraded under a program. */
static struct known_function know_function(struct feature_finder *finder, uint32_t id)
{
	if (!RESERVE_ZEROED(finder, finder->functions, finder->function_capacity, id + 1ul))
		return (struct known_function){.is_ignored = true};
	if (!finder->functions[id].identity) {
		const struct symbol_function *function =
			symbols_function_by_id(finder->source->symbols, id);
		struct module_identity module =
			code_identity_of(&finder->identities, function->module);
		bool has_name = !module.is_anonymous || !(function->flags & SYMBOL_UNNAMED);
		finder->functions[id] = (struct known_function){
			has_name ? code_hash_text(function->linkage_name) | 1 : 1,
			code_is_ignored(finder->keeps_libraries, module, function)};
	}
	return finder->functions[id];
}

/* Adds the edges of the conditional jumps that it runs past. */
static struct known_piece study_piece(struct feature_finder *finder, const struct trail_step *step,
				      const struct piece *piece)
{
	const struct trail_block *block = step->block;
	struct stack_place place = piece_place(piece);
	struct known_piece known = {
		.first = identify_place(finder, place),
		.last = identify_place(finder, site_place(&piece->last)),
		.is_ignored = know_function(finder, piece->function).is_ignored,
	};
	if (known.is_ignored)
		return known;
	uint64_t module = code_identity_of(&finder->identities, place.module).hash;
	add(finder, (struct feature){.key = key_of(FEATURE_MODULE, module, 0),
				     step->position,
				     .from = place});
	for (uint32_t i = 0; i < step->count; i++) {
		uint8_t length = block->lengths[step->first + i];
		struct stack_place next = {place.address + length, place.offset + length,
					   place.module};
		struct isa_class class;
		known.may_jump =
			(isa_classify(block->isa, block->bytes + (place.address - block->address),
				      length, place.address, &class) &&
			 class.conditional && class.ending != TRAIL_ENDING_NONE) ||
			(step->first + i + 1 == block->count &&
			 block->ending == TRAIL_ENDING_BRANCH);
		if (known.may_jump && i + 1 < step->count)
			add_edge(finder,
				 (struct trail_position){step->position.stream,
							 step->position.index + i},
				 place, next);
		place = next;
	}
	return known;
}

static bool take_piece(void *context, uint32_t thread, const struct trail_step *step,
		       const struct piece *piece, const struct piece *previous)
{
	struct feature_finder *finder = context;
	struct known_piece *before = &finder->threads[thread].previous;
	struct pair tag = {(uint64_t)step->space << 32 | step->block_number,
			   step->first << 8 | step->count};
	struct known_piece *known = &finder->pieces[(tag.first * 5 + tag.second) % PIECES_CACHED];
	bool is_known = code_key_equal(known->tag, tag);

	/* A return goes where its call says, and take_act() has those that don't. */
	if (previous && !before->is_ignored && previous->exit != EXIT_RETURN &&
	    (before->may_jump || previous->exit != EXIT_DIRECT ||
	     previous->last.end != piece->address) &&
	    !(is_known &&
	      pair_map_get(&finder->seen, key_of(FEATURE_EDGE, before->last, known->first))))
		add_edge(finder,
			 (struct trail_position){step->position.stream, step->position.index - 1},
			 site_place(&previous->last), piece_place(piece));
	if (!is_known) {
		*known = study_piece(finder, step, piece);
		known->tag = tag;
	}
	*before = *known;
	return goes_on(finder);
}

/* False while the calls before it are unknown. */
static bool extend(struct history *history, uint64_t caller, uint64_t callee, struct pair *out)
{
	uint64_t hash = caller;
	for (size_t i = 0; i < HISTORY; i++)
		hash = (hash ^ hash >> 32) * MIX + history->callees[i];
	*out = key_of(FEATURE_SEQUENCE, hash, callee);
	memmove(history->callees, history->callees + 1, (HISTORY - 1) * sizeof(uint64_t));
	history->callees[HISTORY - 1] = callee;
	if (history->known == HISTORY)
		return true;
	history->known++;
	return false;
}

static bool take_frame(void *context, uint32_t number, const struct frame *frame, size_t depth,
		       bool is_resumed)
{
	struct feature_finder *finder = context;
	struct thread *thread = &finder->threads[number];
	if (!RESERVE_ZEROED(finder, thread->frames, thread->capacity, depth + 1))
		return false;
	thread->frames[depth] = (struct history){
		.known = is_resumed || (frame->flags & STACK_INFERRED) ? 0 : HISTORY};
	if (is_resumed || (frame->flags & (FRAME_ROOT | FRAME_SUCCESSOR | STACK_SIGNAL)))
		return true;
	struct known_function caller = know_function(finder, frame[-1].function);
	struct pair key;
	if (!caller.is_ignored &&
	    extend(&thread->frames[depth - 1], caller.identity,
		   know_function(finder, frame->function).identity, &key) &&
	    !pair_map_get(&finder->seen, key))
		add(finder,
		    (struct feature){.key = key,
				     {finder->source->stacks->tracker.stream, frame->entered - 1},
				     site_place(&frame->site),
				     .callee = symbols_function_by_id(finder->source->symbols,
								      frame->function)
						       ->name});
	return goes_on(finder);
}

static bool take_act(void *context, const struct act *act)
{
	struct feature_finder *finder = context;
	struct thread *thread = &finder->threads[act->thread];
	struct pair key;
	if (act->flags & ACT_STRAY)
		add_edge(finder, act->position, act->from, act->to);
	if (act->kind != ACT_SYSCALL || act->event->syscall.in_gap ||
	    act->depth >= thread->capacity)
		return goes_on(finder);
	struct known_function caller = know_function(finder, act->from_function);
	if (!caller.is_ignored && extend(&thread->frames[act->depth], caller.identity,
					 code_hash_text(act->name) << 1, &key))
		add(finder,
		    (struct feature){.key = key, act->position, act->from, .callee = act->name});
	return goes_on(finder);
}

static bool take_gap(void *context, uint32_t number)
{
	struct feature_finder *finder = context;
	if (!RESERVE_ZEROED(finder, finder->threads, finder->thread_capacity, number + 1ul))
		return false;
	free(finder->threads[number].frames);
	finder->threads[number] = (struct thread){0};
	return true;
}

struct trail_error *feature_finder_walk(struct feature_finder *finder, struct acts *acts,
					const struct act_source *source)
{
	/* A growing trail gets new symbols, in which functions have other ids. */
	if (finder->functions)
		memset(finder->functions, 0,
		       finder->function_capacity * sizeof(*finder->functions));
	finder->source = source;
	finder->identities = (struct code_identities){.trail = source->trail};
	struct act_visitor visitor = {finder,	  1 << ACT_RETURN | 1 << ACT_SYSCALL,
				      take_act,	  take_gap,
				      take_piece, .frame = take_frame};
	struct trail_error *err = acts_walk(acts, source, &visitor);
	return !err && finder->is_out_of_memory ? error_no_memory() : err;
}

const struct pair_map *feature_finder_keys(const struct feature_finder *finder)
{
	return &finder->seen;
}

struct trail_error *feature_finder_create(bool keeps_libraries, feature_fn *found, void *context,
					  struct feature_finder **out)
{
	struct feature_finder *finder = calloc(1, sizeof(*finder));
	if (!finder)
		return error_no_memory();
	finder->keeps_libraries = keeps_libraries;
	finder->found = found;
	finder->context = context;
	*out = finder;
	return NULL;
}

void feature_finder_destroy(struct feature_finder *finder)
{
	if (!finder)
		return;
	for (size_t i = 0; i < finder->thread_capacity; i++)
		free(finder->threads[i].frames);
	free(finder->threads);
	free(finder->functions);
	pair_map_release(&finder->seen);
	free(finder);
}
