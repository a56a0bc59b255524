/* A time chunk: points, each of which ties a position in one stream to a time. */
#ifndef TRAIL_TIME_CODEC_H
#define TRAIL_TIME_CODEC_H

#include "base/error.h"
#include "trail/bytes.h"

#define TIME_POINTS_MAX (1u << 21)

/* An encoded chunk. It stands alone, and need not start or end where a flow chunk does. */
struct time_payload {
	const uint8_t *bytes;
	size_t size;
	uint32_t points; /* 0 if there is no chunk */
	uint64_t low;	 /* the positions of the first and the last */
	uint64_t high;
};

#endif
