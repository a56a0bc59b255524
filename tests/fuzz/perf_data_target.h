#ifndef TESTS_FUZZ_PERF_DATA_TARGET_H
#define TESTS_FUZZ_PERF_DATA_TARGET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The input is a perf.data. Aborts if what the import wrote is not a sound trail, or holds other
 * totals than it said. Returns whether the import succeeded. */
bool fuzz_perf_data(const uint8_t *data, size_t size);

/* The input is an .ini file of a CoreSight snapshot. Returns whether it had an entry. */
bool fuzz_ini(const uint8_t *data, size_t size);

#endif
