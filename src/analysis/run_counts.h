/* The first half of code_counts.h: counting distinct runs, and which follows which. */
#ifndef ANALYSIS_RUN_COUNTS_H
#define ANALYSIS_RUN_COUNTS_H

#include "analysis/code_counts.h"
#include "analysis/link_tally.h"

/* Runs are numbered from 1, and 0 stands for a break in the flow. */
struct distinct_run {
	uint64_t offset;
	uint64_t address;
	size_t code_at; /* in `code`: its lengths, then its bytes */
	uint32_t module;
	uint8_t count;
	uint8_t isa;
	uint8_t ending;
};

/* Every execution of a run is in exactly one link to it. */
struct run_counts {
	struct distinct_run *runs;
	size_t run_count; /* with number 0 */
	struct run_link *links;
	size_t link_count;
	uint8_t *code;
};

/* Release `out`, which starts zeroed, even after a failure. */
struct trail_error *run_counts_make(const struct code_counts_request *request,
				    struct run_counts *out);
void run_counts_release(struct run_counts *counts);

#endif
