/* A stream as `record function-call-history` numbers it: a new segment starts after each call and
 * each return, and wherever the function changes.
 *
 * Numbering needs one pass over the stream, which leaves a count for each chunk, in memory and in
 * the user's cache. After that, any question reads one chunk. */
#ifndef GDB_FUNCTION_SEGMENTS_H
#define GDB_FUNCTION_SEGMENTS_H

#include <backtrail/trail.h>

#include "symbols/symbols.h"

struct function_segments;

/* Borrows the trail and the symbols. */
struct trail_error *segments_create(const struct trail *trail, struct symbols *symbols,
				    uint32_t stream, struct function_segments **out);

/* Accepts NULL. */
void segments_destroy(struct function_segments *segments);

/* Goes on with the pass, for about that many instructions. The rest need it to be done. */
struct trail_error *segments_count(struct function_segments *segments, uint64_t instructions,
				   bool *is_done);

/* How many start at or before the position; so the number of the one that holds it. */
struct trail_error *segments_through(struct function_segments *segments, uint64_t index,
				     uint64_t *out);

/* Where that one starts, counting from 1. Past the last, the stream's end. */
struct trail_error *segments_start(struct function_segments *segments, uint64_t number,
				   uint64_t *out);

#endif
