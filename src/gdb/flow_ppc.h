/* In a PowerPC PLT stub, GDB insists on following r1 or r2 to the table entry that the stub jumps
 * through. So there they point into made-up memory, which leads it to where the stub really went.
 */
#ifndef GDB_FLOW_PPC_H
#define GDB_FLOW_PPC_H

#include "gdb/flow_frames.h"
#include "gdb/flow_walk.h"

/* A page of stack, and then the table. GDB keeps a range's length in an int. */
#define PPC_STAGE (FRAME_TABLE_64 + (UINT64_C(1) << 36))
#define PPC_STAGE_SIZE (UINT64_C(1) << 30)

/* Does nothing unless the instruction is in such a stub. */
void flow_ppc_registers(struct symbols *symbols, const struct flow_instruction *here,
			const struct register_layout *layout, struct register_values *values);

/* Reads from the stage, for a thread that stands at `at`. `cursor` is as for flow_walk_seek(). */
struct trail_error *flow_ppc_read(const struct trail *trail, struct trail_cursor **cursor,
				  struct trail_position at, const struct register_layout *layout,
				  uint64_t address, uint8_t *bytes, size_t size);

#endif
