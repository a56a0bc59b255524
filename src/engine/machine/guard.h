/* Filters slow every store, so while the watched pages are quiet they are only write-protected.
 * The first write to one of them brings the filters in. */
#ifndef MACHINE_GUARD_H
#define MACHINE_GUARD_H

#include <stdbool.h>
#include <stdint.h>

/* For the ranges in points_table(). All of these need the machine outside the cache. */
void guard_start(uint64_t clock);
void guard_stop(void);

/* Drops the filters if the pages have been quiet for long enough. */
void guard_review(uint64_t clock);

/* Before that memory changes, or after a fault in it. Returns whether it was guarded. */
bool guard_yield(uint64_t start, uint64_t size);

#endif
