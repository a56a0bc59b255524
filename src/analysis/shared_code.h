/* The instructions and edges that several runs of a program executed, in one graph. Each run
 * belongs to one of two sides: A and B, or passing and failing. */
#ifndef ANALYSIS_SHARED_CODE_H
#define ANALYSIS_SHARED_CODE_H

#include "analysis/code_counts.h"
#include "analysis/code_identity.h"
#include "analysis/stack.h"

/* Instructions and edges are numbered from 1. As a target, 0 is code that is ignored. */
struct shared_instruction {
	struct pair key;
	uint64_t function;	  /* the key's offset for its entry */
	struct stack_place place; /* in the first run that executed it */
	uint32_t witness;	  /* that run, from 0 */
	uint32_t latest;	  /* the last such run, from 1 */
	uint32_t runs[2];
	uint32_t first_edge;
	uint8_t size;
	uint8_t ending;
};

struct shared_edge {
	uint32_t to;
	uint32_t next; /* from the same instruction */
	uint32_t latest;
	uint32_t runs[2];
};

/* Start with {.keeps_libraries = ...}. */
struct shared_code {
	bool keeps_libraries;
	uint32_t runs[2];
	struct shared_instruction *instructions;
	size_t instruction_count; /* the highest number */
	size_t instruction_capacity;
	struct shared_edge *edges;
	size_t edge_count;
	size_t edge_capacity;
	struct pair_map by_key;
	struct pair_map by_ends;
	struct pair_map joins;
};

/* PLT entries count as part of the libraries, since lazy binding makes their paths vary. */
static inline bool code_is_ignored(bool keeps_libraries, struct module_identity module,
				   const struct symbol_function *function)
{
	return !keeps_libraries && (module.is_system || (function->flags & SYMBOL_PLT));
}

/* Adds a run. Fails if it shares no instruction with the earlier ones. */
struct trail_error *shared_code_add(struct shared_code *code, int side, const struct trail *trail,
				    struct symbols *symbols, const struct code_counts *counts);

static inline uint32_t shared_code_find(const struct shared_code *code, struct pair key)
{
	return pair_map_get(&code->by_key, key);
}

/* The one that follows it in memory, or 0 if that never ran. */
uint32_t shared_code_after(const struct shared_code *code, uint32_t number);

/* The first instruction of their function that every known way out from both passes through: their
 * nearest common post-dominator. 0 if there is none. */
struct trail_error *shared_code_join(struct shared_code *code, uint32_t a, uint32_t b,
				     uint32_t *out);

void shared_code_release(struct shared_code *code);

#define AUTO_SHARED_CODE __attribute__((cleanup(shared_code_release)))

#endif
