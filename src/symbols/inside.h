/* A module's files and DWARF, for the rest of this folder. libelf and libdw are not thread-safe, so
 * each is handed out with the module's lock held. */
#ifndef SYMBOLS_INSIDE_H
#define SYMBOLS_INSIDE_H

#include "symbols/source.h"
#include "symbols/symbols.h"

const struct trail *symbols_trail(const struct symbols *symbols);

/* Zeroed if the files are not at hand. */
const struct image *symbols_lock_image(struct symbols *symbols, uint32_t module);

/* NULL if there is no DWARF for the offset; it locks even so. `*address` is as linked. */
struct source *symbols_lock_source(struct symbols *symbols, uint32_t module, uint64_t offset,
				   uint64_t *address);

void symbols_unlock(struct symbols *symbols, uint32_t module);

#endif
