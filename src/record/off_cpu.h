/* The kernel says how long a thread has worked, but not when it stopped. This works out which of
 * the intervals between two readings hold the time that it was off the CPU. */
#ifndef RECORD_OFF_CPU_H
#define RECORD_OFF_CPU_H

#include <stddef.h>
#include <stdint.h>

/* No thread leaves the CPU and comes back in fewer ticks, be they cycles or nanoseconds. */
#define OFF_CPU_TICKS_MIN 1024u

/* What happened between two readings. */
struct off_cpu_window {
	uint64_t elapsed; /* nanoseconds, as is the next */
	uint64_t worked;
	uint64_t ticks;
	uint64_t instructions;
};

/* An interval of at least OFF_CPU_TICKS_MIN. */
struct off_cpu_interval {
	uint64_t point; /* that ends it */
	uint64_t ticks;
	uint64_t instructions;
	uint64_t waited; /* the result, in ticks */
};

/* Sets each `waited`. The clocks are not read at the same instant, so `*balance` carries small
 * differences over to the next window, where they cancel. It starts as 0. */
void off_cpu_share(const struct off_cpu_window *window, int64_t *balance,
		   struct off_cpu_interval *intervals, size_t count);

#endif
