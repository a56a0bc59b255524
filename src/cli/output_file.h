/* A file that a reader writes. */
#ifndef CLI_OUTPUT_FILE_H
#define CLI_OUTPUT_FILE_H

#include <stdio.h>

#include "base/error.h"

/* Fails if it is the trail. */
struct trail_error *output_check(const char *path, const char *trail_path);

/* Replaces it, unless it is the trail. It is as private as a trail. */
struct trail_error *output_open(const char *path, const char *trail_path, FILE **out);

/* Reports any earlier failure to write, too. */
struct trail_error *output_close(const char *path, FILE *out);

/* The same after work that may have failed. Its error, if any, comes first. */
struct trail_error *output_finish(const char *path, FILE *out, struct trail_error *error);

#endif
