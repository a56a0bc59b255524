/* A benchmark's name and file. */
#ifndef EXTRACT_BENCHMARK_OUTPUT_H
#define EXTRACT_BENCHMARK_OUTPUT_H

#include "extract/extraction.h"

/* Makes the folder if need be. The file appears whole, or not at all. Fills in the benchmark's name
 * and pages. Free `*path`. */
struct trail_error *benchmark_output(const struct extraction_request *request,
				     const struct capture *capture, struct benchmark *benchmark,
				     char **path);

#endif
