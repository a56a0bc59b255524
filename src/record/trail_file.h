/* Creating the file for a trail, which only its owner may read. */
#ifndef RECORD_TRAIL_FILE_H
#define RECORD_TRAIL_FILE_H

#include <stdbool.h>

#include "base/error.h"

struct trail_file {
	int descriptor;
	char *path; /* NULL for standard output */
	bool is_regular;
};

/* Without `output`, takes the first of PROGRAM.trail, PROGRAM-2.trail and so on that is free. */
struct trail_error *trail_file_create(const char *output, const char *program,
				      struct trail_file *out);

const char *trail_file_name(const struct trail_file *file);

/* Closes it, and removes it if it is an ordinary file. */
void trail_file_discard(struct trail_file *file);

#endif
