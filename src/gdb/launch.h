/* Starting the user's GDB, connected to a target. */
#ifndef GDB_LAUNCH_H
#define GDB_LAUNCH_H

#include "gdb/target.h"

struct gdb_launch {
	const char *program;  /* NULL for gdb, or gdb-multiarch for another ISA */
	char *const *options; /* GDB's own, which come after ours; ends with NULL */
	bool loads_extension;
	gdb_notice_fn *notice;
};

/* Serves GDB until it exits, and gives its status as a shell would. Meanwhile the terminal's
 * signals are GDB's alone. */
struct trail_error *gdb_launch(struct target *target, const struct gdb_launch *launch, int *status);

#endif
