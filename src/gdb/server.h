/* Serving one GDB. */
#ifndef GDB_SERVER_H
#define GDB_SERVER_H

#include "gdb/target.h"

/* Returns when GDB has gone. Borrows the target and the descriptors. `notice` is told what the
 * protocol has no way to say, and may be NULL. `*is_over` is set if GDB killed the target, saw its
 * last process end, or sent `monitor exit`. */
struct trail_error *gdb_serve(struct target *target, int input, int output, gdb_notice_fn *notice,
			      bool *is_over);

#endif
