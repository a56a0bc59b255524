/* Serving one GDB. */
#ifndef GDB_SERVER_H
#define GDB_SERVER_H

#include "gdb/target.h"

/* Returns when GDB has gone. Borrows the target and the descriptors. `notice` is told what the
 * protocol has no way to say, and may be NULL. `*is_over` is set if GDB killed the target, saw its
 * last process end, or sent `monitor exit`. */
struct trail_error *gdb_serve(struct target *target, int input, int output, gdb_notice_fn *notice,
			      bool *is_over);

/* The same, for a GDB whose user sees what `notice` prints. */
struct trail_error *gdb_serve_beside(struct target *target, int input, int output,
				     gdb_notice_fn *notice, bool *is_over);

/* unattended.c. If the last GDB detached with `set disconnected-tracing on`, runs the program until
 * `listener` is readable or the program is about to exit. Sets `*is_over` if it was killed. */
struct trail_error *gdb_run_unattended(struct target *target, int listener, gdb_notice_fn *notice,
				       bool *is_over);

#endif
