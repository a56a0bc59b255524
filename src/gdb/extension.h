/* Backtrail's Python extension for GDB, which is installed beside the runtime. */
#ifndef GDB_EXTENSION_H
#define GDB_EXTENSION_H

#include "base/error.h"

/* The file for GDB to `source`. The caller frees the path. */
struct trail_error *extension_find(char **out);

#endif
