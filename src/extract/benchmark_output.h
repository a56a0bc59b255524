/* A benchmark's name and file. */
#ifndef EXTRACT_BENCHMARK_OUTPUT_H
#define EXTRACT_BENCHMARK_OUTPUT_H

#include "extract/extraction.h"

void benchmark_name(const struct extraction_request *request, struct benchmark *benchmark);

/* Makes the folder if need be. The file appears whole, or not at all. Counts the benchmark's pages.
 * Free `*path`. */
struct trail_error *benchmark_output(const struct extraction_request *request,
				     const struct capture *capture, struct benchmark *benchmark,
				     char **path);

#endif
