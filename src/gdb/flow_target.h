/* The target for a trail with no state. It shows one program's run in one process.
 *
 * Each thread has a place of its own, and only the one that GDB resumes moves. Only the pc is
 * known, except at a signal that came with registers; of memory, only code and read-only data. */
#ifndef GDB_FLOW_TARGET_H
#define GDB_FLOW_TARGET_H

#include "base/json.h"
#include "gdb/stack_window.h"
#include "gdb/target.h"

/* Borrows the trail and its symbols. */
struct trail_error *flow_target_create(const struct trail *trail, struct symbols *symbols,
				       struct target_start start, struct target **out);

/* The next three take any target, and do nothing unless it is one of these. */

/* Its tracked stacks, for others to share; or NULL. */
struct stack_windows *flow_target_stacks(struct target *target);

/* Each range that may ever be readable, as in a trace frame's description. */
void flow_target_list_memory(struct target *target, struct rsp_buffer *out);

/* The functions that GDB has no symbols for: a JIT compiler's, a kernel's, a stripped file's. */
void flow_target_put_functions(struct target *target, struct json_writer *json);

/* Where the unwinder finds the frames. */
uint64_t flow_frame_table(const struct register_layout *layout);

#endif
