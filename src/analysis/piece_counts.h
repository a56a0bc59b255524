/* How often each instruction ran, as a by-product of a pass over the stacks. It has no edges, and
 * is cheaper than a second pass with code_counts.h. */
#ifndef ANALYSIS_PIECE_COUNTS_H
#define ANALYSIS_PIECE_COUNTS_H

#include "analysis/pair_map.h"
#include "analysis/stack_scan.h"

struct counted_piece {
	uint64_t offset; /* with `module`, as symbols.h takes them */
	uint64_t executions;
	size_t lengths_at; /* in `lengths` */
	uint32_t module;
	uint32_t count; /* of instructions */
};

/* Start with {.trail = trail}. Pieces may overlap, and each lies within one function. */
struct piece_counts {
	const struct trail *trail;
	struct counted_piece *pieces;
	size_t count;
	uint8_t *lengths;

	size_t capacity, length_count, length_capacity;
	struct pair_map places;
	struct space_code *code;
	uint32_t *tallies;
	struct trail_error *error;
};

/* For a pass client's `prepare` and `ran`. An error comes out at the next job, or at the end. */
struct trail_error *piece_counts_prepare(struct piece_counts *counts, const struct scan_job *job);
void piece_counts_add(struct piece_counts *counts, const struct scan *scan,
		      const struct action *action);

/* Sorts them by module and offset. */
struct trail_error *piece_counts_finish(struct piece_counts *counts);

void piece_counts_release(struct piece_counts *counts);

#endif
