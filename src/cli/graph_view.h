/* A control-flow graph as text, JSON, DOT or SVG. Blocks are numbered from 1. */
#ifndef CLI_GRAPH_VIEW_H
#define CLI_GRAPH_VIEW_H

#include <stdio.h>

#include "analysis/graph_paths.h"

struct graph_view {
	struct symbols *symbols;
	const struct graph *graph;
	const struct graph_paths *paths;
	uint64_t total; /* of the whole selection, in the unit of the graph's weights */
};

void graph_print(const struct graph_view *view, FILE *out);
void graph_put_json(const struct graph_view *view, FILE *out);
void graph_write_dot(const struct graph_view *view, FILE *out);

/* Through Graphviz's `dot`. */
struct trail_error *graph_write_svg(const struct graph_view *view, FILE *out);

#endif
