/* The clock's fast path, for readers that ask at every call and return. */
#ifndef TRAIL_CLOCK_H
#define TRAIL_CLOCK_H

#include <backtrail/clock.h>

#include "trail/time_codec.h"

/* The positions from one point up to the next, over which time is linear. */
struct clock_interval {
	struct time_point start;
	uint64_t length;
	double pace; /* nanoseconds for each instruction */
	double off_cpu_pace;
	bool measured; /* at its start */
};

static inline uint64_t clock_scale(uint64_t instructions, double pace)
{
	return (uint64_t)(int64_t)((double)(int64_t)instructions * pace);
}

/* The position must be in the interval, or at its end. */
static inline struct trail_moment clock_interval_read(const struct clock_interval *interval,
						      uint64_t position)
{
	uint64_t inside = position - interval->start.position;
	return (struct trail_moment){
		interval->start.time + clock_scale(inside, interval->pace),
		interval->start.off_cpu + clock_scale(inside, interval->off_cpu_pace),
		interval->measured && inside == 0,
	};
}

/* The interval that holds the instruction at `at`. Fails as trail_clock_read() does. Without
 * timing, intervals end only at events and at the edges of flow chunks. */
struct trail_error *clock_find(struct trail_clock *clock, struct trail_position at,
			       struct clock_interval *out);

#endif
