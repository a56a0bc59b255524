/* Whether other threads' writes matter to a region. */
#ifndef EXTRACT_INTERFERENCE_H
#define EXTRACT_INTERFERENCE_H

#include "extract/page_history.h"
#include "replay/replay.h"

/* Refuses the region if it reads any of the history's foreign writes. The replay must be at its
 * start. */
struct trail_error *interference_check(struct trail_replay *replay,
				       const struct page_history *history);

#endif
