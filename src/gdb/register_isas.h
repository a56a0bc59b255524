/* The registers of each ISA that a trail can hold, in the order of a signal event's. */
#ifndef GDB_REGISTER_ISAS_H
#define GDB_REGISTER_ISAS_H

#include "gdb/registers.h"

/* Thumb gives Arm's. Fails with TRAIL_ERROR_UNSUPPORTED for an unknown ISA. */
struct trail_error *register_layout_for(enum trail_isa isa, struct register_layout *out);

/* Of an address: 4 or 8. */
size_t register_layout_address_size(const struct register_layout *layout);

#endif
