/* The part of a trail that a reader was asked about. */
#ifndef ANALYSIS_SELECTION_H
#define ANALYSIS_SELECTION_H

#include <stddef.h>
#include <stdint.h>

/* What lies between the positions `stream:from` and `stream:to`: instruction `to` is left out. */
struct selection_range {
	uint32_t stream;
	uint64_t from;
	uint64_t to;
};

/* At most one range for each stream, by ascending stream, each within what the trail holds. */
struct selection {
	struct selection_range *ranges;
	size_t count;
};

#endif
