/* The files that `sample` and `record --source pt` write: one trail, or one for each snapshot. */
#ifndef CLI_LIVE_OUTPUT_H
#define CLI_LIVE_OUTPUT_H

#include "hardware/live.h"
#include "record/ring_files.h"
#include "record/trail_file.h"

struct live_output {
	const char *output;
	char program[PATH_MAX];
	bool is_ring;
	bool announces; /* each snapshot */
	struct trail_file file;
	struct ring_files files;
	struct ring_draft draft;
	char *path; /* of the last that was written, for the caller to free; or NULL */
};

/* Sets the request's callbacks. `path` is -o's, or NULL. */
struct trail_error *live_output_prepare(struct live_output *output, const char *path,
					struct live_request *request);

#endif
