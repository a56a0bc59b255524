/* How a set of counts is spread, in bounded memory. */
#ifndef ANALYSIS_DISTRIBUTION_H
#define ANALYSIS_DISTRIBUTION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Up to this many values, percentiles are exact. Beyond, they may be up to 0.4% too high. */
#define DISTRIBUTION_EXACT_MAX (1u << 17)

#define HISTOGRAM_BARS_MAX 65

struct distribution;

/* These are always exact. */
struct distribution_summary {
	uint64_t count;
	uint64_t minimum;
	uint64_t maximum;
	double mean;
};

struct percentile {
	uint64_t value;
	bool exact;
};

struct histogram_bar {
	uint64_t low;
	uint64_t high; /* inclusive */
	uint64_t count;
};

/* NULL if memory runs out. */
struct distribution *distribution_create(void);

/* Accepts NULL. */
void distribution_destroy(struct distribution *distribution);

/* False if memory runs out. */
bool distribution_add(struct distribution *distribution, uint64_t value);

struct distribution_summary distribution_summary(const struct distribution *distribution);

/* The smallest value that at least this many thousandths of all values do not exceed. There must be
 * at least one value. */
struct percentile distribution_percentile(struct distribution *distribution, unsigned thousandths);

/* Exact counts between powers of two, from the minimum's to the maximum's. Returns how many. */
size_t distribution_histogram(const struct distribution *distribution,
			      struct histogram_bar bars[HISTOGRAM_BARS_MAX]);

#endif
