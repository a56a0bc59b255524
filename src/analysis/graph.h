/* A function's control-flow graph, with counts and loops. */
#ifndef ANALYSIS_GRAPH_H
#define ANALYSIS_GRAPH_H

#include "analysis/code_counts.h"
#include "isa/classify.h"
#include "symbols/symbols.h"

#define GRAPH_FUNCTION_BYTES_MAX ((uint64_t)4 << 20)
#define GRAPH_NONE UINT32_MAX

/* A call does not end one. */
struct graph_block {
	uint32_t first; /* in `instructions` */
	uint32_t size;
	uint64_t count;	 /* of its executions; for an estimate, its samples */
	uint64_t weight; /* the instructions that it ran; or again its samples */
	uint64_t exits;	 /* by returning, or jumping to another function */
	uint32_t loop;	 /* the innermost that it is in, or GRAPH_NONE */
	bool can_exit;
};

struct graph_edge {
	uint32_t from;
	uint32_t to;
	uint64_t count;
	bool is_jump;	   /* or else it falls through */
	bool is_back;	   /* to the head of a loop that it is in */
	bool closes_cycle; /* so do those, and one edge of each cycle with several ways in */
};

/* A natural loop: one that is entered only through its head. */
struct graph_loop {
	uint32_t head;
	uint32_t parent; /* or GRAPH_NONE */
	uint32_t depth;	 /* from 1 */
	uint32_t size;	 /* in instructions; with its inner loops, as is the weight */
	uint64_t weight;
	uint64_t entries;
};

struct graph {
	const struct symbol_function *function;
	bool is_estimate;
	bool lacks_file; /* so it has only the code that ran */
	uint32_t entry;	 /* its block, or GRAPH_NONE */
	uint64_t weight;
	struct counted_instruction *instructions; /* by offset; `address` is as in the run */
	size_t instruction_count;
	struct graph_block *blocks; /* likewise */
	size_t block_count;
	struct graph_edge *edges; /* by `from` */
	size_t edge_count;
	struct graph_loop *loops; /* outer ones before those inside them */
	size_t loop_count;
};

struct graph_source {
	struct symbols *symbols;
	const struct code_counts *counts;
	bool is_estimate; /* the counts are from sampled_counts.h */
};

/* Release `out`, which starts zeroed, even after a failure. */
struct trail_error *graph_make(const struct graph_source *source,
			       const struct symbol_function *function, struct graph *out);
void graph_release(struct graph *graph);

#define AUTO_GRAPH __attribute__((cleanup(graph_release)))

/* The place of the instruction that starts there, or GRAPH_NONE. */
uint32_t graph_instruction_at(const struct graph *graph, uint64_t offset);
uint32_t graph_block_of(const struct graph *graph, uint32_t instruction);

bool graph_falls_through(const struct isa_class *class);

/* The steps of graph_make(), before and after it cuts the blocks. */
struct trail_error *graph_find_code(const struct graph_source *source, struct graph *graph);
struct trail_error *graph_find_loops(struct graph *graph);

#endif
