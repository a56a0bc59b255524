/* A module's own bytes, for code that never ran. */
#ifndef SYMBOLS_FILE_BYTES_H
#define SYMBOLS_FILE_BYTES_H

#include "symbols/symbols.h"

/* Returns how many it copied from that offset: 0 if the file is not at hand. */
size_t symbols_read_file(struct symbols *symbols, uint32_t module, uint64_t offset, uint8_t *out,
			 size_t size);

#endif
