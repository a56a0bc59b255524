/* Flow as the blocks of Intel's Branch Trace Store, which is how GDB's `record btrace` takes it. */
#ifndef GDB_BTRACE_BLOCKS_H
#define GDB_BTRACE_BLOCKS_H

#include "analysis/selection.h"
#include "rsp/payload.h"

struct trail;

struct btrace_window {
	struct selection_range range;
	uint64_t pc; /* where the thread stands, after the range */
	size_t blocks_max;
	/* For a delta, the pc that GDB has as its last instruction; it adds the oldest block to
	 * that. */
	bool is_delta;
	uint64_t earlier_pc;
};

/* Adds the document, with the newest blocks that fit. Fails with TRAIL_ERROR_RANGE for a delta that
 * does not fit, or does not start at `earlier_pc`. */
struct trail_error *btrace_write(const struct trail *trail, const struct btrace_window *window,
				 struct rsp_buffer *out);

#endif
