/* `record save`. GDB fetches the bytes and writes the file: whoever connects to a server must not
 * be able to write files as its user. */
#ifndef GDB_RECORD_SAVE_H
#define GDB_RECORD_SAVE_H

#include <stdio.h>

#include "gdb/target.h"

/* The target's history as a complete trail, in a file with no name, which the caller closes. After
 * `record delete`, or if the trail is damaged, that is a cut, with no state. */
struct trail_error *record_save(const struct target *target, FILE **out, bool *is_cut);

#endif
