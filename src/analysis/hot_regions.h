/* Functions and loops, by their share of the run. */
#ifndef ANALYSIS_HOT_REGIONS_H
#define ANALYSIS_HOT_REGIONS_H

#include "analysis/graph.h"

struct hot_region {
	const struct symbol_function *function;
	uint32_t depth;	  /* 0 for the function; otherwise that of a loop in it */
	uint32_t size;	  /* in instructions */
	uint64_t offset;  /* of its entry or head */
	uint64_t address; /* likewise */
	uint64_t weight;  /* its own instructions, without its callees'; or its samples */
	uint64_t entries; /* 0 for an estimate, as is the next */
	uint64_t iterations;
};

struct hot_request {
	bool lists_functions;
	bool lists_loops;
	uint64_t size_min;
	uint64_t size_max;
	double coverage; /* the list ends once its regions have this share */
	size_t most;
};

/* Heaviest first, so a region comes before those inside it. */
struct hot_regions {
	struct hot_region *items;
	size_t count;
	uint64_t covered; /* with nothing counted twice */
};

/* Free `out->items`, even after a failure. */
struct trail_error *hot_regions_find(const struct graph_source *source,
				     const struct hot_request *request, struct hot_regions *out);

#endif
