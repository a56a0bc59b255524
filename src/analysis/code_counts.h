/* How often each instruction ran, and where control went from it. Code is known by its module and
 * offset, so every process and every load address adds to the same counts. */
#ifndef ANALYSIS_CODE_COUNTS_H
#define ANALYSIS_CODE_COUNTS_H

#include <backtrail/code.h>

#include "analysis/selection.h"
#include "base/error.h"

struct counted_instruction {
	uint64_t offset; /* with `module`, as symbols.h takes them */
	uint32_t module;
	uint8_t isa;
	uint8_t size;
	uint8_t ending;	  /* an enum trail_ending, if it ever ended a block; else NONE */
	uint64_t address; /* where it was first seen */
	uint64_t count;
	uint64_t falls; /* the times that the next in memory ran next */
	uint8_t bytes[16];
};

/* Control went from one instruction to another that doesn't follow it in memory. Nothing leads into
 * or out of a gap, or into a handler of a signal or an exception, or back from one. */
struct counted_edge {
	uint32_t from; /* places in `instructions` */
	uint32_t to;
	uint64_t count;
};

struct code_counts {
	struct counted_instruction *instructions; /* that ran; by module, then offset */
	size_t instruction_count;
	struct counted_edge *edges; /* by `from`, then `to` */
	size_t edge_count;
	uint64_t total;
};

struct code_counts_request {
	const struct trail *trail;
	const struct selection *selection;
	/* Takes the error for each damaged chunk, which then counts as a gap. If NULL, it fails. */
	void (*damage)(void *context, struct trail_error *error);
	void *context;
	void (*progress)(uint64_t instructions); /* may be NULL */
};

/* Its memory is in proportion to the distinct code and edges. The request's functions may be called
 * from other threads, but one at a time. */
struct trail_error *code_counts_make(const struct code_counts_request *request,
				     struct code_counts *out);

/* For counts that were gathered in any order. */
struct trail_error *code_counts_sort(struct code_counts *counts);

/* The place of the first instruction at or after that one; `instruction_count` if there is none. */
size_t code_counts_from(const struct code_counts *counts, uint32_t module, uint64_t offset);

/* The place of the first edge from that instruction or a later one. */
size_t code_counts_edges_from(const struct code_counts *counts, size_t instruction);

/* Accepts zeroed counts. */
void code_counts_release(struct code_counts *counts);

#define AUTO_CODE_COUNTS __attribute__((cleanup(code_counts_release)))

#endif
