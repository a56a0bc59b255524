/* Some consecutive instructions of one stream. */
#ifndef ANALYSIS_SPAN_H
#define ANALYSIS_SPAN_H

#include <stdint.h>

struct region_span {
	uint32_t stream;
	uint64_t first;
	uint64_t end; /* the position after its last instruction */
};

static inline uint64_t region_length(struct region_span span)
{
	return span.end - span.first;
}

#endif
