/* Follows /tmp/perf-PID.map from outside, for when the runtime does not see it being written.
 *
 * Anyone can make that file, and an earlier process with the same number may have. It is used only
 * if it is a regular file, not a link, made after the process began, and owned by the process's
 * user, ours or root. */
#ifndef RECORD_PERF_MAP_FILE_H
#define RECORD_PERF_MAP_FILE_H

#include <sys/types.h>

#include "record/jit_names.h"

struct perf_map_file {
	uint32_t pid;
	uid_t user;
	uint64_t since; /* nanoseconds since 1970 */
	uint64_t inode;
	uint64_t offset;
	uint64_t total; /* read so far, over every rewriting */
};

/* The clock that file times come from. */
uint64_t perf_map_file_now(void);

/* When a running process began, by that clock; or now, if that can't be told. */
uint64_t perf_map_file_process_start(uint32_t pid);

/* Passes on whatever is new. Having no usable file is not an error. */
void perf_map_file_read(struct perf_map_file *file, struct jit_names *names);

#endif
