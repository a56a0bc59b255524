/* Opening a path that a trail or its DWARF names. Such a path is untrusted: opening a FIFO would
 * block, and opening a device may have effects. */
#ifndef SYMBOLS_REGULAR_FILE_H
#define SYMBOLS_REGULAR_FILE_H

#include <stdint.h>

#include "base/error.h"

struct regular_file {
	uint64_t size;
	uint64_t modified; /* nanoseconds since 1970 */
};

struct trail_error *regular_file_open(const char *path, int *descriptor, struct regular_file *out);

#endif
