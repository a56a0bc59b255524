/* A trail with state keeps the user's own ELF files whole, so that its names outlive a rebuild. */
#ifndef RECORD_KEPT_MODULES_H
#define RECORD_KEPT_MODULES_H

#include "trail/writer.h"

/* Modules with higher ids are not kept. */
#define KEPT_MODULES_MAX 4096u

/* Does nothing for a file of the system's, one over 64 MB, or one that has changed already. */
struct trail_error *kept_module_write(struct trail_writer *writer,
				      const struct trail_module *module, uint32_t id);

#endif
