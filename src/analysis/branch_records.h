/* Counts from the branch records of samples: all that lies between two branches in a row ran. */
#ifndef ANALYSIS_BRANCH_RECORDS_H
#define ANALYSIS_BRANCH_RECORDS_H

#include "analysis/code_counts.h"
#include "analysis/pair_map.h"
#include "symbols/symbols.h"
#include "trail/samples.h"

/* A branch, or the straight code from one branch's target to the next branch. */
struct recorded_link {
	struct sample_place from;
	struct sample_place to;
	uint64_t count;
	bool is_straight;
};

/* Zero it before use. */
struct branch_records {
	struct recorded_link *links;
	size_t count;
	size_t capacity;
	struct pair_map places;
	bool out_of_memory;
};

/* False if memory runs out. */
bool branch_records_add(struct branch_records *records, const struct sample *sample);

/* Straight code is decoded from the modules' files. Without those, only the branches count. */
struct trail_error *branch_records_count(const struct branch_records *records,
					 struct symbols *symbols, enum trail_isa isa,
					 struct code_counts *out);

void branch_records_release(struct branch_records *records);

#endif
