/* Where the parts that go into a program are. */
#ifndef ENGINE_INSTALLATION_H
#define ENGINE_INSTALLATION_H

#include "base/error.h"
#include "engine/protocol.h"

/* Fills in the paths. */
struct trail_error *installation_find(struct settings *settings);

/* Another file that is installed beside the runtime. */
struct trail_error *installation_find_file(const char *name, char path[PATH_BYTES]);

#endif
