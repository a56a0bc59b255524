/* Whether a trail holds how a stream got to where it is. A ring or a cut drops that. */
#ifndef ANALYSIS_BEGINNING_H
#define ANALYSIS_BEGINNING_H

#include <backtrail/trail.h>

/* Whether the call stack at `at` may have frames that began before the trail does. */
bool beginning_is_missing(const struct trail *trail, struct trail_position at);

#endif
