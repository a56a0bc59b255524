/* Showing a GDB on this machine the files that were recorded. */
#ifndef GDB_LAUNCH_FILES_H
#define GDB_LAUNCH_FILES_H

#include "gdb/target.h"

/* Unpacks into `folder` what GDB can't get from a server: debug files and sources. Adds the
 * commands that make GDB look in the right places, each after a NUL. */
struct trail_error *launch_files_prepare(struct target *target, const char *folder,
					 struct rsp_buffer *commands);

#endif
