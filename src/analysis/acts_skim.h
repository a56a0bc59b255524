/* Passes quickly over flow in which nothing happens that a visitor of acts could care about: steps
 * within a function, and plain calls and returns. It keeps the stack as the tracker would. */
#ifndef ANALYSIS_ACTS_SKIM_H
#define ANALYSIS_ACTS_SKIM_H

#include "analysis/acts.h"
#include "analysis/code_origin.h"
#include "trail/cursor_ahead.h"

/* Set the first four, and zero the rest. */
struct skimmer {
	const struct act_visitor *visitor;
	struct tracker *tracker;
	struct code_origins *origins; /* NULL unless ACT_RUN is wanted */
	bool tells_stubs;

	struct skimmed_run *runs;
	const struct flow_chunk *chunk;
	size_t changes_passed;
	uint64_t stamp; /* of the runs that are still valid */
};

struct skim {
	uint32_t origin;		 /* given: it stops before code of any other */
	uint64_t fragment;		 /* given, and moved to the start of the last one */
	uint32_t kinds;			 /* a bit for each kind of act that it passed over */
	const struct trail_block *block; /* of the last run, whose piece the tracker has */
};

bool skimmer_suits(const struct act_visitor *visitor);

/* Advances `ahead`. False if it took no step. */
bool skimmer_pass(struct skimmer *skimmer, struct flow_ahead *ahead, struct skim *skim);

void skimmer_release(struct skimmer *skimmer);

#endif
