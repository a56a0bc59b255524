/* Samples in the shape of exact counts, for readers that can make do with an estimate. */
#ifndef ANALYSIS_SAMPLED_COUNTS_H
#define ANALYSIS_SAMPLED_COUNTS_H

#include "analysis/code_counts.h"

/* Of the trail's first event. An instruction's count is its samples, and it has no size or bytes.
 * Edges are the branch records, if there are any. `threads` may be NULL, for all. */
struct trail_error *sampled_counts_make(const struct trail *trail, const struct selection *threads,
					struct code_counts *out);

#endif
