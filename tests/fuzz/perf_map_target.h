#ifndef TESTS_FUZZ_PERF_MAP_TARGET_H
#define TESTS_FUZZ_PERF_MAP_TARGET_H

#include <stddef.h>
#include <stdint.h>

/* The input is a perf map, in which a byte of 1 and the next two say that a block ran. Aborts if a
 * name is unsound or overlaps another. Returns how many were given. */
size_t fuzz_perf_map(const uint8_t *data, size_t size);

#endif
