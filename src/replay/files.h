/* Unpacks the files that the guest mapped into the machines' one sparse file, as they are needed.
 */
#ifndef REPLAY_FILES_H
#define REPLAY_FILES_H

#include "trail/state_log.h"

/* Zero it before first use. */
struct unpacked_files {
	void *chunks;
};

/* `*offset` comes in as one in the trail's `file`, and goes out as one in `sparse_file`. */
struct trail_error *files_unpack(struct unpacked_files *files, const struct trail *trail,
				 int sparse_file, uint64_t file, uint64_t size, uint64_t *offset);
void files_release(struct unpacked_files *files);

#endif
