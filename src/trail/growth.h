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

#endif
