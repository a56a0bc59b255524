/** @file
 * The time at any position, measured or estimated.
 */
#ifndef BACKTRAIL_CLOCK_H
#define BACKTRAIL_CLOCK_H

#include <backtrail/cursor.h>

#ifdef __cplusplus
extern "C" {
#endif

/** When a stream was at a position. Subtract two for a duration. */
struct trail_moment {
	uint64_t time;	  /**< on the clock of trail_event::time */
	uint64_t off_cpu; /**< the stream's time off the CPU so far; 0 without trail_has_timing() */
	bool measured;	  /**< or else both are interpolated, by instructions, between anchors */
};

/** Tells times. Clocks may share a trail across threads, but each belongs to one thread at a time
 * and must not outlive the trail. It is fastest when it is asked in ascending order.
 */
struct trail_clock;

/** Whether the trail has measured times, as from `record --timing`. */
bool trail_has_timing(const struct trail *trail);

/** Makes a clock for all of the trail's streams. */
struct trail_error *trail_clock_create(const struct trail *trail, struct trail_clock **out);

/** Accepts NULL. */
void trail_clock_destroy(struct trail_clock *clock);

/** A stream may stay long at one position, as in a system call. TRAIL_BEFORE_EVENTS asks when it
 * arrived, and TRAIL_AFTER_EVENTS when it went on.
 *
 * Fails with TRAIL_ERROR_RANGE. It fails with TRAIL_ERROR_CORRUPT once for each damaged chunk of
 * times, and from then on estimates what that chunk held.
 */
struct trail_error *trail_clock_read(struct trail_clock *clock, struct trail_position at,
				     enum trail_side side, struct trail_moment *out);

#ifdef __cplusplus
}
#endif

#endif
