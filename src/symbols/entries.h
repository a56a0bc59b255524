/* Where a function's code starts, on ISAs whose symbols say something else. */
#ifndef SYMBOLS_ENTRIES_H
#define SYMBOLS_ENTRIES_H

#include "symbols/image.h"

/* From a function's address as a pointer to it would have it. Thumb's have their low bit set, and
 * big-endian ppc64's are of descriptors. */
uint64_t entry_address(const struct image *image, uint64_t pointer);

/* How far past the offset `start` callers in the same module enter: little-endian ppc64's skip the
 * code that finds the TOC. Otherwise 0. */
uint32_t entry_local_distance(const struct image *image, uint64_t start);

/* A word of the binary, in its size and byte order. */
bool entry_read_word(const struct image *image, uint64_t address, uint64_t *out);

#endif
