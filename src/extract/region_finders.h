/* One finder for each kind of region. Each adds those of one range of the selection. */
#ifndef EXTRACT_REGION_FINDERS_H
#define EXTRACT_REGION_FINDERS_H

#include "analysis/run_scan.h"
#include "extract/region.h"

struct region_finder {
	const struct region_source *source;
	const struct region_rule *rule;
	struct regions *found;
	struct run_scan scan;
	const struct symbol_function *function;
	struct stacks *stacks;
	struct trail_clock *clock;
	uint64_t begun;	     /* invocations so far, at any depth */
	uint64_t unfinished; /* of those that would have been regions */
};

typedef struct trail_error *region_finding(struct region_finder *finder, struct region_span range);
region_finding regions_find_calls, regions_find_between, regions_find_windows,
	regions_find_windows_at;

/* Whether an invocation with this number and depth is a region. */
static inline bool region_rule_takes(const struct region_rule *rule, uint64_t number,
				     uint64_t depth)
{
	return rule->only_invocation ? number == rule->only_invocation : depth == rule->depth;
}

bool region_finder_has_enough(const struct region_finder *finder);

#endif
