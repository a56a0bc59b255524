/* A time chunk: points, each of which ties a position in one stream to a time.
 *
 * From each point to the next is an interval, of so many instructions and ticks. Ticks are whatever
 * the source counted, and are spread evenly over the chunk's time. docs/format.md has the rest. */
#ifndef TRAIL_TIME_CODEC_H
#define TRAIL_TIME_CODEC_H

#include "base/error.h"
#include "trail/bytes.h"

#define TIME_POINTS_MAX (1u << 21)

/* Of any time or count of ticks. */
#define TIME_MAX (UINT64_C(1) << 62)

/* In a column of bytes: the number is the next in the long column instead. */
#define TIME_ESCAPE 0xffu

enum time_column {
	TIME_COLUMN_INSTRUCTIONS,
	TIME_COLUMN_TICKS,
	TIME_COLUMN_LONG_INSTRUCTIONS,
	TIME_COLUMN_LONG_TICKS,
	TIME_COLUMN_WAITS,
	TIME_COLUMNS,
};

struct time_point {
	uint64_t position;
	uint64_t time;
	uint64_t off_cpu; /* in the whole stream so far */
};

/* An encoded chunk. It stands alone, and need not start or end where a flow chunk does. */
struct time_payload {
	const uint8_t *bytes;
	size_t size;
	uint32_t points; /* 0 if there is no chunk */
	uint64_t low;	 /* the positions of the first and the last */
	uint64_t high;
};

/* What a chunk's intervals add up to. */
struct time_totals {
	uint64_t instructions;
	uint64_t ticks;
	uint64_t waited; /* ticks off the CPU */
	uint64_t elapsed;
};

struct time_point time_last_point(struct time_point first, const struct time_totals *totals);

/* The payload is borrowed from `room`. */
struct trail_error *time_encode(struct time_point first, const struct time_totals *totals,
				const struct bytes_in columns[TIME_COLUMNS], struct bytes_out *room,
				struct time_payload *out);

/* Replaces what `points` holds with `payload->points` of struct time_point. */
struct trail_error *time_decode(const struct time_payload *payload, struct bytes_out *points);

#endif
