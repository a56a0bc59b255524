/* What GDB insists on knowing of Arm's registers to step, as far as flow tells it. */
#ifndef GDB_FLOW_ARM_H
#define GDB_FLOW_ARM_H

#include "gdb/registers.h"
#include "gdb/stack_window.h"

/* Sets the Thumb bit of cpsr; and at a `bx`, its register. `cursor` is as for flow_walk_seek(). */
struct trail_error *flow_arm_registers(const struct trail *trail, struct trail_cursor **cursor,
				       struct stack_windows *stacks, struct trail_position at,
				       const struct register_layout *layout,
				       struct register_values *values);

#endif
