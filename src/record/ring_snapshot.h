/* Writing the newest part of a pinned ring as a trail. */
#ifndef RECORD_RING_SNAPSHOT_H
#define RECORD_RING_SNAPSHOT_H

#include "record/ring_pin.h"

struct ring_snapshot {
	const struct ring_pin *pin;
	uint64_t bytes;	  /* of history and code to take */
	uint32_t stream;  /* that set it off, or 0 */
	const char *note; /* for a mark at that stream's end */

	uint64_t instructions; /* written so far */
	uint64_t gaps;
};

/* Writes all but the index. */
struct trail_error *ring_snapshot_write(struct ring_snapshot *snapshot,
					struct trail_writer *writer);

#endif
