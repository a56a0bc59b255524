/* The fast path for bulk readers: whole flow chunks, with no cursor. Any number of threads may use
 * one trail at once, each with its own `struct flow` and `struct space_code`.
 *
 * Events come separately, from a `struct trail_events`, and may fall inside a run. */
#ifndef TRAIL_CHUNKS_H
#define TRAIL_CHUNKS_H

#include <backtrail/trail.h>

#include "trail/flow.h"

struct flow_chunk {
	struct trail_position first;
	uint64_t instructions; /* at least 1 */
	uint32_t space;
	uint32_t passages; /* its steps that follow one */
	uint64_t start_time;
	uint64_t end_time;
	const struct chunk *stored; /* the reader's own, as is the rest */
	/* In a thread that is a view over CPUs: a CPU's chunk, and the thread's parts of it. */
	const struct flow_chunk *whole;
	const struct flow_slice *slices;
	size_t slice_count;
};

/* A stream's chunks, in order; none for an unknown stream. They never overlap. Where one does not
 * start at the end of the last, or the last ends before the stream does, the file lost a range,
 * and there is a gap event at that range's first position. */
const struct flow_chunk *trail_flow_chunks(const struct trail *trail, uint32_t stream,
					   size_t *count);

/* Checks that the steps add up to `chunk->instructions`. Fails with TRAIL_ERROR_CORRUPT, naming
 * the byte; treat that as a gap and go on with the next chunk. */
struct trail_error *trail_flow_read(const struct trail *trail, const struct flow_chunk *chunk,
				    struct flow *flow);

/* The same in two parts, for a caller that adds up the steps' instructions anyway. */
struct trail_error *trail_flow_read_unchecked(const struct trail *trail,
					      const struct flow_chunk *chunk, struct flow *flow);
struct trail_error *trail_flow_check(const struct trail *trail, const struct flow_chunk *chunk,
				     uint64_t instructions);

/* A handle to one space's code, with what it inherited. It belongs to one thread at a time. Code
 * is read when first asked for, is shared among handles, and stays pinned in memory until the
 * handle is unpinned or closed. Unpinned code stays in a bounded cache. */
struct space_code;

struct trail_error *space_code_open(const struct trail *trail, uint32_t space,
				    struct space_code **out);

/* Accepts NULL. */
void space_code_close(struct space_code *code);

uint32_t space_code_space(const struct space_code *code);

/* Fails with TRAIL_ERROR_CORRUPT if the block is damaged or missing. */
struct trail_error *space_code_block(struct space_code *code, uint32_t number,
				     const struct trail_block **out);

/* The first block from `*number` on, or NULL if there is none. Moves `*number` past it. */
struct trail_error *space_code_next_block(struct space_code *code, uint32_t *number,
					  const struct trail_block **out);

/* Sets `blocks[i]` for each of `flow->run_count` runs, and checks that each run fits its block. */
struct trail_error *space_code_resolve(struct space_code *code, const struct flow *flow,
				       const struct trail_block **blocks);

/* Ends the life of every block that the handle gave out. Call it between chunks. */
void space_code_unpin(struct space_code *code);

/* The gaps of all kinds that a cursor meets from before the events at `from` to before those at
 * `to`, or after them if that is the stream's end. It reads only the chunks that the range cuts
 * through, and counts nothing in those that are damaged. */
struct gap_counts {
	uint64_t all;
	uint64_t passages;
};

struct trail_error *trail_count_gaps(const struct trail *trail, struct trail_position from,
				     uint64_t to, struct gap_counts *out);

/* Whether any chunk has passages, so that code which is in no block may still have run. */
bool trail_leaves_modules_out(const struct trail *trail);

/* Differs between trails, and changes when a trail grows. For keying caches. */
uint64_t trail_identity(const struct trail *trail);

/* What qemu/surroundings.h describes. The list ends with NULL, and is empty if there are none. */
const char *const *trail_surroundings(const struct trail *trail);

#endif
