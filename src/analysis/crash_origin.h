/* Tracing a fault, by replay, to the write that is to blame. docs/who-wrote.md gives the rules. */
#ifndef ANALYSIS_CRASH_ORIGIN_H
#define ANALYSIS_CRASH_ORIGIN_H

#include "analysis/chain.h"
#include "analysis/crash.h"

/* Whether a bad address may be behind it. */
bool crash_may_have_origin(const struct crash *crash);

/* Leaves the position's stream 0 if the bad value was never in memory. */
struct trail_error *crash_find_origin(struct trail_replay *replay, struct symbols *symbols,
				      const struct crash *crash, struct stored_cause *out);

/* For showing it like any other write. */
void crash_origin_as_write(const struct stored_cause *cause, struct write *out);

#endif
