/* Following a trail that is still being written. */
#ifndef TRAIL_GROWTH_H
#define TRAIL_GROWTH_H

#include <backtrail/trail.h>

/* Whether the file stops short of an end that could still come. */
bool trail_may_grow(const struct trail *trail);

/* Takes in what was appended, and reads only that. Nothing else may be using the trail. If it grew,
 * that ends the life of its streams, landmarks, flow chunks, cursors, clocks and code handles, but
 * not of its modules. After a failure, only close it. */
struct trail_error *trail_refresh(struct trail *trail, bool *grew);

/* Whether there is enough in the file for trail_open() to tell what it is. */
bool trail_has_header(const char *path);

/* It grows with each chunk that names code: a module, its functions or its file. */
size_t trail_description_count(const struct trail *trail);

struct stream_growth {
	uint64_t end;
	uint64_t settled; /* every event before this position has arrived */
	uint64_t events;  /* how many have */
};

struct stream_growth trail_stream_growth(const struct trail *trail, uint32_t id);

#endif
