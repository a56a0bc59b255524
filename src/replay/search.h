/* Finding where a debugger should stop.
 *
 * Time here is an image's clock: how many instructions its threads have run. Being at clock N is
 * being just before the next one, after every entry and switch that comes first. */
#ifndef REPLAY_SEARCH_H
#define REPLAY_SEARCH_H

#include "engine/point_table.h"
#include "replay/replay.h"

enum search_direction {
	SEARCH_FORWARDS,
	SEARCH_BACKWARDS,
};

enum search_result {
	SEARCH_NOTHING,
	SEARCH_BREAKPOINT,
	SEARCH_WATCHPOINT,
};

struct search_stop {
	enum search_result result;
	uint64_t clock;
	uint32_t stream;	    /* that hit it */
	struct watched_range range; /* SEARCH_WATCHPOINT */
	uint64_t address;	    /* the first byte of it that was touched */
};

/* Moves the replay from where it is to the nearest stop, or else to the clock `limit`: 0 and
 * UINT64_MAX are the image's ends. A breakpoint at the starting point does not count, and one at
 * `limit` does. A watchpoint stops just past the access, in the search's direction, and the
 * kernel's writes count. If the progress callback cancels the search, the replay is left as far as
 * is known to be clear, and the result is SEARCH_NOTHING. */
struct trail_error *replay_search(struct trail_replay *replay, const struct point_table *points,
				  enum search_direction direction, uint64_t limit,
				  struct search_stop *out);

/* Stays in the image where the replay is. A clock past its end means the end. */
struct trail_error *replay_go_to_clock(struct trail_replay *replay, uint64_t clock);

static inline uint64_t replay_clock(const struct trail_replay *replay)
{
	return replay->now.schedule.clock;
}

#endif
