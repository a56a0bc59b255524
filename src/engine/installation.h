/* Where the parts that go into a program are. */
#ifndef ENGINE_INSTALLATION_H
#define ENGINE_INSTALLATION_H

#include "base/error.h"
#include "engine/protocol.h"

/* Fails on a host that is not x86-64, as installation_find() then does. */
struct trail_error *installation_require_engine(void);

/* Fills in the paths. */
struct trail_error *installation_find(struct settings *settings);

/* Another file that is installed beside the runtime. */
struct trail_error *installation_find_file(const char *name, char path[PATH_BYTES]);

#endif
