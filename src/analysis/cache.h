/* Private files that only save time, in $XDG_CACHE_HOME/backtrail or ~/.cache/backtrail. Any of
 * them may vanish, so trouble with the cache is never reported. */
#ifndef ANALYSIS_CACHE_H
#define ANALYSIS_CACHE_H

#include <stddef.h>
#include <stdint.h>

/* Past these, the entries that were used longest ago are removed. */
#define CACHE_BYTES_MAX (256u << 20)
#define CACHE_ENTRIES_MAX 256u

/* Gives exactly what was written, for the caller to free, or NULL. */
void *cache_read(const char *kind, uint64_t key, size_t *size);

/* Readers see the old entry or the new one, never a part. */
void cache_write(const char *kind, uint64_t key, const void *bytes, size_t size);

#endif
