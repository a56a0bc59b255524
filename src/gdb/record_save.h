/* `record save`. */
#ifndef GDB_RECORD_SAVE_H
#define GDB_RECORD_SAVE_H

#include "gdb/target.h"

/* Writes the target's history as a complete trail, which replaces `path` only once it is whole.
 * After `record delete` that is a cut, with no state. */
struct trail_error *record_save(const struct target *target, const char *path);

#endif
