/* Creating the file for a trail, which only its owner may read. */
#ifndef RECORD_TRAIL_FILE_H
#define RECORD_TRAIL_FILE_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

/* Of the part of a name that is taken from the program. */
#define TRAIL_FILE_STEM_BYTES_MAX 200

struct trail_file {
	int descriptor;
	char *path; /* NULL for standard output */
	bool is_regular;
};

/* Without `output`, takes the first of PROGRAM.trail, PROGRAM-2.trail and so on that is free. */
struct trail_error *trail_file_create(const char *output, const char *program,
				      struct trail_file *out);

/* The length of a path without its ".trail". */
size_t trail_file_stem_length(const char *path);

/* Gives a copy above the standard descriptors, or -1. If one of those is closed, a trail must not
 * take its place and get our messages. */
int trail_file_move_up(int descriptor);

const char *trail_file_name(const struct trail_file *file);

/* Closes it, and removes it if it is an ordinary file. */
void trail_file_discard(struct trail_file *file);

#endif
