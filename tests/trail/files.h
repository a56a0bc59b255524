/* Trails as plain bytes, for tests that cut, damage or forge them. */
#ifndef TESTS_TRAIL_FILES_H
#define TESTS_TRAIL_FILES_H

#include <backtrail/trail.h>

#include "trail/format.h"

struct bytes_out file_load(const char *path);

/* Opens a file that has these bytes, and lives only as long as the trail. */
struct trail_error *file_open_bytes(const void *bytes, size_t size, struct trail **out);

/* The `nth` chunk of that type in an intact trail, from 0. */
struct chunk file_find_chunk(const struct bytes_out *file, enum chunk_type type, size_t nth);

#endif
