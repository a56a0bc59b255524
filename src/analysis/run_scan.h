/* Going through spans of flow at the speed of table lookups. */
#ifndef ANALYSIS_RUN_SCAN_H
#define ANALYSIS_RUN_SCAN_H

#include "analysis/selection.h"
#include "analysis/span.h"
#include "trail/chunks.h"

/* Some consecutive instructions of a block. */
struct run_piece {
	const struct trail_block *block;
	uint32_t first;
	uint32_t count;
};

/* Steps that follow one another. `pieces[steps[i]]` is what each ran. A span's edge gives a slice
 * of one step, with `steps` NULL, whose piece is `*pieces`. */
struct run_slice {
	const struct run_piece *pieces;
	size_t piece_count;
	const uint16_t *steps;
	size_t step_count;
	uint64_t position;
	uint32_t space;
	const uint32_t *passages; /* for each piece, as in struct flow; or NULL */
	uint64_t table;		  /* changes whenever `pieces` does; never 0 */
};

typedef struct trail_error *run_visitor(void *context, const struct run_slice *slice);

/* It keeps the last chunk, so it is quickest for ascending spans. Start with {.trail = trail}. */
struct run_scan {
	const struct trail *trail;
	const struct flow_chunk *chunk;
	struct space_code *code;
	struct flow flow;
	struct run_piece *pieces;
	uint64_t tables;
	uint64_t table;
	size_t step;
	uint64_t position; /* of that step */
};

/* Fails with TRAIL_ERROR_RANGE if the file lacks any of the span. */
struct trail_error *run_scan_span(struct run_scan *scan, struct region_span span,
				  run_visitor *visit, void *context);

/* What lies in both, which may be nothing. Going chunk by chunk passes over what the file lacks. */
struct region_span run_scan_overlap(const struct flow_chunk *chunk, struct selection_range range);

/* The instruction at the position, as a piece that lasts until the scan is next used. */
struct trail_error *run_scan_at(struct run_scan *scan, struct trail_position at,
				struct run_piece *out);

void run_scan_release(struct run_scan *scan);

#define AUTO_RUN_SCAN __attribute__((cleanup(run_scan_release)))

static inline const struct run_piece *run_slice_at(const struct run_slice *slice, size_t step)
{
	return slice->steps ? &slice->pieces[slice->steps[step]] : slice->pieces;
}

/* Of the piece's instruction `index`, or of its end. */
uint64_t run_piece_address(const struct run_piece *piece, uint32_t index);

/* The index in the piece of the instruction at the address, or its count. */
uint32_t run_piece_find(const struct run_piece *piece, uint64_t address);

#endif
