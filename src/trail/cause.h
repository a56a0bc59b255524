/* The write that a crash was traced to. It is found by replaying a finished trail, so it is the one
 * chunk that follows the end. docs/format.md specifies it. */
#ifndef TRAIL_CAUSE_H
#define TRAIL_CAUSE_H

#include <backtrail/trail.h>

#include "trail/format.h"

enum cause_role {
	CAUSE_POINTER = 1,
	CAUSE_INDEX,
	CAUSE_RETURN_ADDRESS,
	CAUSE_BRANCH_TARGET,
};

enum writer {
	WRITER_NONE,
	WRITER_INSTRUCTION,
	WRITER_KERNEL,
	WRITER_LOADING, /* it was there when the state began */
	WRITER_OTHERS,	/* another process, some time before this one looked */
	WRITER_MAPPING,
	WRITER_UNMAPPING,
	WRITER_DISCARDING,
	WRITER_MOVING, /* mremap brought it here */
};

struct stored_cause {
	uint32_t crashed;		/* the stream */
	struct trail_position position; /* as in a watch_hit; stream 0 if there is no cause */
	uint8_t role;
	uint8_t writer;
	uint8_t size; /* at most 8 */
	uint8_t start;
	uint8_t end;
	bool was_mapped;
	uint64_t address;
	uint64_t old_value;
	uint64_t new_value;
};

/* Leaves the position's stream 0 if the trail has none. */
struct trail_error *cause_read(const struct trail *trail, struct stored_cause *out);

/* Adds it to a finished trail, in one write. The descriptor may be a pipe. */
struct trail_error *cause_append(int descriptor, const char *name,
				 const struct stored_cause *cause);

#endif
