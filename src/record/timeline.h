/* Gathers one stream's stamps, anchors and clock readings into time chunks.
 *
 * Only a reading ties ticks to nanoseconds and says how much of them was work. So a chunk ends at a
 * reading, and the points after the latest wait for the next. */
#ifndef RECORD_TIMELINE_H
#define RECORD_TIMELINE_H

#include "record/off_cpu.h"
#include "record/stamps.h"
#include "trail/time_codec.h"

struct clock_reading {
	uint64_t position;
	uint64_t time;
	uint64_t ticks; /* cycles if there are stamps, and otherwise the time again */
	uint64_t worked;
};

/* Zero it before first use. Points before the first reading are dropped. */
struct timeline {
	struct clock_reading reading; /* the latest */
	uint64_t position;	      /* of the latest point; 0 before any */
	uint64_t ticks;		      /* likewise */
	uint64_t unsettled_ticks;     /* since the reading */
	int64_t balance;
	struct {
		uint64_t ticks, elapsed;
	} lifetime;

	struct time_point first;
	struct bytes_out columns[TIME_COLUMNS];
	struct time_totals settled; /* up to the reading */
	size_t settled_sizes[TIME_COLUMNS];
	size_t last_wait;	   /* the point that it ends at */
	struct bytes_out suspects; /* struct off_cpu_interval, since the reading */
	struct bytes_out payload;
};

void timeline_add_reading(struct timeline *timeline, const struct clock_reading *reading);
void timeline_add_point(struct timeline *timeline, uint64_t position, uint64_t ticks);

/* `position` is where the batch starts. */
void timeline_add_stamps(struct timeline *timeline, uint64_t position,
			 const struct stamp_batch *batch);

/* For when no reading will follow. The last points count as work, at the usual rate of ticks. */
void timeline_settle(struct timeline *timeline);

/* The intervals that the next chunk would have. */
static inline size_t timeline_ready(const struct timeline *timeline)
{
	return timeline->settled_sizes[TIME_COLUMN_TICKS];
}

/* `*out` has no points if none are ready. It is borrowed until the next call. */
struct trail_error *timeline_take(struct timeline *timeline, struct time_payload *out);

/* Gives back the memory that it can. It stays usable. */
void timeline_trim(struct timeline *timeline);

#endif
