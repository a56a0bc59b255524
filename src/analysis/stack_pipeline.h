/* Scans jobs on every core, a few ahead of the one thread that takes them in order. */
#ifndef ANALYSIS_STACK_PIPELINE_H
#define ANALYSIS_STACK_PIPELINE_H

#include "analysis/stack_scan.h"

struct pipeline;

/* Borrows everything. */
struct trail_error *pipeline_create(const struct trail *trail, struct symbols *symbols,
				    const struct scan_job *jobs, size_t count,
				    const struct fold_request *folding, struct pipeline **out);

/* Accepts NULL. Jobs may be left over. */
void pipeline_destroy(struct pipeline *pipeline);

/* The next job's scan, borrowed until the next call. Call it at most once for each job. */
struct scan *pipeline_next(struct pipeline *pipeline);

#endif
