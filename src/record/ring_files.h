/* The files NAME.N.trail. Each is written as a draft, and gets its name only when it is whole. */
#ifndef RECORD_RING_FILES_H
#define RECORD_RING_FILES_H

#include <limits.h>
#include <stdbool.h>

#include "base/error.h"

#define RING_SUFFIX_BYTES_MAX 24

struct ring_files {
	char stem[PATH_MAX - RING_SUFFIX_BYTES_MAX];
	char next_name[PATH_MAX];
	unsigned number; /* in that name */
	bool replaces;
};

struct ring_draft {
	int descriptor;
	char path[PATH_MAX];
};

/* Fails unless files can be made there. Without `output`, NAME is the program's, and a number whose
 * file exists is passed over. */
struct trail_error *ring_files_prepare(const char *output, const char *program,
				       struct ring_files *out);

struct trail_error *ring_files_begin(const struct ring_files *files, struct ring_draft *out);

/* Both end the draft, whatever the result. The caller frees `*path`. */
struct trail_error *ring_files_publish(struct ring_files *files, const struct ring_draft *draft,
				       char **path);
void ring_files_discard(const struct ring_draft *draft);

#endif
