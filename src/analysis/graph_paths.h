/* Exact counts of the paths through a function that repeat no block (Ball and Larus, 1996). A path
 * begins at the entry or a loop's head, and ends on leaving the function or going round a loop. */
#ifndef ANALYSIS_GRAPH_PATHS_H
#define ANALYSIS_GRAPH_PATHS_H

#include "analysis/graph.h"

/* Past this many beginnings of paths, new ones are not told apart. */
#define PATH_PREFIXES_MAX ((size_t)1 << 22)

struct graph_path {
	uint32_t *blocks;
	size_t length;
	uint64_t count;
	uint64_t weight; /* instructions, in all */
};

struct graph_paths {
	struct graph_path *items; /* heaviest first */
	size_t count;
	bool is_partial;
};

/* Release `out`, which starts zeroed, even after a failure. */
struct trail_error *graph_paths_find(const struct trail *trail, const struct selection *threads,
				     const struct graph *graph, size_t most,
				     struct graph_paths *out);
void graph_paths_release(struct graph_paths *paths);

#endif
