/* A run's block vectors and phases, in the files that SimPoint reads and writes. */
#ifndef EXTRACT_SIMPOINT_FILES_H
#define EXTRACT_SIMPOINT_FILES_H

#include <stdio.h>

#include "extract/region.h"

struct simpoint_files {
	FILE *vectors;
	FILE *points; /* NULL, with the next, for no phases */
	FILE *weights;
};

/* `interval` may be 0, for the one that `extract --auto` takes. Leaves errors of the files to the
 * caller. */
struct trail_error *simpoint_files_write(const struct region_source *source, uint64_t interval,
					 const struct simpoint_files *files,
					 void (*progress)(uint64_t instructions));

#endif
