#include "record/off_cpu.h"

#include <sys/param.h>

#include "base/array.h"

/* A smaller difference between the clocks, in nanoseconds, is noise. */
#define NOISE 2000

/* Reading the CPU time takes a system call, and the thread may be preempted on its way back. So
 * the work seen in one window may belong to its neighbour; but never more than this. */
#define CREDIT_MAX 20000

static int most_waited_first(const void *left, const void *right)
{
	const struct off_cpu_interval *a = left;
	const struct off_cpu_interval *b = right;
	return a->waited != b->waited ? COMPARE(b->waited, a->waited) : COMPARE(a->point, b->point);
}

static int in_order(const void *left, const void *right)
{
	return COMPARE(((const struct off_cpu_interval *)left)->point,
		       ((const struct off_cpu_interval *)right)->point);
}

/* An interval is suspect by as much as it is longer than its instructions take at the window's
 * pace. The most suspect get their share first. */
void off_cpu_share(const struct off_cpu_window *window, int64_t *balance,
		   struct off_cpu_interval *intervals, size_t count)
{
	int64_t off = *balance + (int64_t)MIN(window->elapsed, INT64_MAX / 2) -
		      (int64_t)MIN(window->worked, INT64_MAX / 2);
	*balance = off < NOISE ? MAX(off, -CREDIT_MAX) : 0;
	if (off < NOISE || count == 0)
		return;

	uint64_t left = window->ticks;
	if ((uint64_t)off < window->elapsed)
		left = (uint64_t)((unsigned __int128)left * (uint64_t)off / window->elapsed);
	uint64_t worked = window->ticks - left;
	for (struct off_cpu_interval *each = intervals; each < intervals + count; each++) {
		uint64_t usual = (uint64_t)((unsigned __int128)worked * each->instructions /
					    MAX(window->instructions, 1));
		each->waited = each->ticks - MIN(usual, each->ticks);
	}

	qsort(intervals, count, sizeof(*intervals), most_waited_first);
	for (struct off_cpu_interval *each = intervals; each < intervals + count; each++) {
		each->waited = MIN(each->waited, left);
		left -= each->waited;
	}
	qsort(intervals, count, sizeof(*intervals), in_order);
}
