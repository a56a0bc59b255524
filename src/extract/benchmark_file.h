/* A benchmark: the harness for its ISA, and a capture as one more segment. */
#ifndef EXTRACT_BENCHMARK_FILE_H
#define EXTRACT_BENCHMARK_FILE_H

#include <stdio.h>

#include "extract/capture.h"

/* Fails, saying what to install, if the ISA's harness was not built. */
struct trail_error *benchmark_file_check_harness(enum trail_isa isa);

/* Leaves errors of `out` to the caller. */
struct trail_error *benchmark_file_write(const struct capture *capture, FILE *out);

#endif
