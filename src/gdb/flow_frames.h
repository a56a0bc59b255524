/* The tracked stack as the extension's unwinder reads it. An unwinder that sends a packet crashes
 * GDB, so the frames lie in memory, at an address that no program uses.
 *
 * The table is rows of four little-endian 64-bit words; python/backtrail_gdb/frames.py reads it.
 * The first row is {FRAME_TABLE_MAGIC, how many follow, whether outer frames are unknown, 0}. Each
 * other is a frame, innermost first: {pc, its function's id, where it was entered, marks}. */
#ifndef GDB_FLOW_FRAMES_H
#define GDB_FLOW_FRAMES_H

#include "gdb/flow_threads.h"
#include "gdb/stack_window.h"
#include "trail/bytes.h"

#define FRAME_TABLE_32 UINT64_C(0xe1000000)
#define FRAME_TABLE_64 UINT64_C(0x42545200000000)
#define FRAME_ROW_SIZE 32u
#define FRAME_TABLE_SIZE_MAX ((uint64_t)(STACK_DEPTH_MAX + 2) * FRAME_ROW_SIZE)
#define FRAME_TABLE_MAGIC UINT64_C(0x73656d6172667462)

enum frame_mark {
	FRAME_MARK_INFERRED = 1 << 0,
	FRAME_MARK_INTERRUPTED = 1 << 1, /* its pc is no return address: a handler came first */
};

/* Where a thread stands. */
struct frame_origin {
	const struct flow_thread *thread;
	uint64_t pc;
	uint64_t latest_return; /* at a signal, the last instruction if it was a return; or 0 */
};

/* Replaces what `out` holds. */
struct trail_error *flow_frames_write(struct stack_windows *windows,
				      const struct frame_origin *origin, struct bytes_out *out);

#endif
