/* Where in a span some addresses run. */
#ifndef EXTRACT_OCCURRENCES_H
#define EXTRACT_OCCURRENCES_H

#include "analysis/run_scan.h"

#define OCCURRENCE_ADDRESSES_MAX 2

struct occurrence {
	size_t which; /* of the addresses */
	uint64_t position;
	uint64_t next_address; /* that ran after it; 0 at the span's end */
};

struct occurrence_search {
	uint64_t addresses[OCCURRENCE_ADDRESSES_MAX];
	size_t count;
	struct trail_error *(*visit)(void *context, struct occurrence occurrence);
	void *context;
};

/* In order. An address that is given twice is met as the first. */
struct trail_error *occurrences_find(struct run_scan *scan, struct region_span span,
				     const struct occurrence_search *search);

#endif
