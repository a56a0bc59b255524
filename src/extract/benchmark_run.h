/* Running a benchmark once, for its own check. */
#ifndef EXTRACT_BENCHMARK_RUN_H
#define EXTRACT_BENCHMARK_RUN_H

#include <stdint.h>

#include "base/error.h"

struct benchmark_timing {
	uint64_t cycles;
	uint64_t nanoseconds;
	uint64_t patches;
	uint64_t patch_cycles;
};

/* `emulator` runs it, unless NULL. Fails with TRAIL_ERROR_DIVERGED if its check does. */
struct trail_error *benchmark_run(const char *path, const char *emulator, uint64_t instructions,
				  struct benchmark_timing *out);

#endif
