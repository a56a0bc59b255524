/* Microprobe's test files, version 0.5: a definition with a raw dump of the code, a state, and an
 * access trace. */
#ifndef EXTRACT_MPT_H
#define EXTRACT_MPT_H

#include <stdio.h>

#include "extract/capture.h"

enum mpt_file {
	MPT_TRACE,
	MPT_STATE,
	MPT_DEFINITION,
	MPT_FILE_COUNT,
};

extern const char *const mpt_suffixes[MPT_FILE_COUNT];

struct trail_error *mpt_check_isa(enum trail_isa isa);

/* Each file's name is the benchmark's and its suffix. Leaves errors of `out` to the caller. */
struct trail_error *mpt_write(const struct capture *capture, const char *benchmark_path,
			      FILE *const out[MPT_FILE_COUNT]);

#endif
