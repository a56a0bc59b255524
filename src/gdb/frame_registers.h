/* The registers that our runtime saves in a tracepoint's frame, live or in a replay. */
#ifndef GDB_FRAME_REGISTERS_H
#define GDB_FRAME_REGISTERS_H

#include "gdb/target.h"

/* For `unpack_registers`. */
bool registers_unpack_frame_x86_64(struct target *target, const void *bytes, size_t size,
				   struct register_values *out);

#endif
