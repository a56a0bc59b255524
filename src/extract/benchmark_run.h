/* Running a benchmark once, for its own check. */
#ifndef EXTRACT_BENCHMARK_RUN_H
#define EXTRACT_BENCHMARK_RUN_H

#include <backtrail/code.h>
#include <stdint.h>

#include "base/error.h"

struct benchmark_timing {
	uint64_t cycles;
	uint64_t nanoseconds;
	uint64_t patches;
	uint64_t patch_cycles;
};

/* NULL for x86-64, and for ISAs that have no benchmarks. */
const char *benchmark_emulator(enum trail_isa isa);

/* `emulator` runs it, unless NULL. Fails with TRAIL_ERROR_DIVERGED if its check does. */
struct trail_error *benchmark_run(const char *path, const char *emulator, uint64_t instructions,
				  struct benchmark_timing *out);

#endif
