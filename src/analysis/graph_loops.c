/* Natural loops, from dominators (Cooper, Harvey and Kennedy, 2001). One more node, the root, leads
 * to the entry and to whatever the entry does not. */
#include "analysis/graph.h"
#include "base/cleanup.h"

struct node {
	uint32_t first_out; /* in the graph's edges */
	uint32_t first_in;  /* in `inward` */
	uint32_t next_out;  /* while it is being searched */
	uint32_t number;    /* in postorder, from 1 */
	uint32_t dominator;
	uint32_t seen_by; /* the latest loop whose body has it, from 1 */
	bool is_seen;
	bool follows_root;
};

struct finder {
	struct graph *graph;
	struct node *nodes; /* the root's ends the others' ranges */
	uint32_t *inward;   /* places of edges, by `to` */
	uint32_t *order;    /* postorder */
	uint32_t *stack;
	uint32_t root;
	uint32_t numbered;
};

static void index_edges(struct finder *finder)
{
	const struct graph *graph = finder->graph;
	struct node *nodes = finder->nodes;
	for (size_t i = 0; i < graph->edge_count; i++) {
		nodes[graph->edges[i].from + 1].first_out++;
		nodes[graph->edges[i].to].first_in++;
	}
	for (uint32_t i = 1; i <= finder->root; i++) {
		nodes[i].first_out += nodes[i - 1].first_out;
		nodes[i].first_in += nodes[i - 1].first_in;
	}
	for (uint32_t i = 0; i < graph->edge_count; i++)
		finder->inward[--nodes[graph->edges[i].to].first_in] = i;
}

static void search_from(struct finder *finder, uint32_t start)
{
	struct node *nodes = finder->nodes;
	size_t depth = 0;
	if (nodes[start].is_seen)
		return;
	nodes[start].is_seen = nodes[start].follows_root = true;
	for (finder->stack[depth++] = start; depth > 0;) {
		uint32_t top = finder->stack[depth - 1];
		uint32_t edge = nodes[top].first_out + nodes[top].next_out++;
		if (edge == nodes[top + 1].first_out) {
			finder->order[finder->numbered++] = top;
			nodes[top].number = finder->numbered;
			depth--;
		} else if (!nodes[finder->graph->edges[edge].to].is_seen) {
			finder->stack[depth] = finder->graph->edges[edge].to;
			nodes[finder->stack[depth++]].is_seen = true;
		} else {
			finder->graph->edges[edge].closes_cycle =
				!nodes[finder->graph->edges[edge].to].number;
		}
	}
}

static uint32_t common_dominator(const struct node *nodes, uint32_t a, uint32_t b)
{
	while (a != b) {
		if (nodes[a].number < nodes[b].number)
			a = nodes[a].dominator;
		else
			b = nodes[b].dominator;
	}
	return a;
}

/* A case that no jump was seen to reach must not count as a second way into the loop around it. */
static bool counts_for(const struct finder *finder, uint32_t from, uint32_t to, uint32_t reached)
{
	return finder->nodes[from].number <= reached || finder->nodes[to].number > reached;
}

static void find_dominators(struct finder *finder, uint32_t reached)
{
	struct node *nodes = finder->nodes;
	nodes[finder->root].number = UINT32_MAX;
	for (uint32_t i = 0; i < finder->root; i++)
		nodes[i].dominator = nodes[i].follows_root ? finder->root : GRAPH_NONE;
	for (bool has_changed = true; has_changed;) {
		has_changed = false;
		for (uint32_t i = finder->root; i-- > 0;) {
			uint32_t block = finder->order[i];
			uint32_t found = nodes[block].follows_root ? finder->root : GRAPH_NONE;
			for (uint32_t at = nodes[block].first_in; at < nodes[block + 1].first_in;
			     at++) {
				uint32_t from = finder->graph->edges[finder->inward[at]].from;
				if (nodes[from].dominator != GRAPH_NONE &&
				    counts_for(finder, from, block, reached))
					found = found == GRAPH_NONE
							? from
							: common_dominator(nodes, from, found);
			}
			has_changed |= found != nodes[block].dominator;
			nodes[block].dominator = found;
		}
	}
}

static bool dominates(const struct node *nodes, uint32_t head, uint32_t block)
{
	while (nodes[block].number < nodes[head].number)
		block = nodes[block].dominator;
	return block == head;
}

static void add_to_body(struct finder *finder, uint32_t block, size_t *depth)
{
	struct graph *graph = finder->graph;
	struct graph_loop *loop = &graph->loops[graph->loop_count];
	if (finder->nodes[block].seen_by == graph->loop_count + 1 ||
	    !dominates(finder->nodes, loop->head, block))
		return;
	finder->nodes[block].seen_by = (uint32_t)graph->loop_count + 1;
	graph->blocks[block].loop = (uint32_t)graph->loop_count;
	loop->size += graph->blocks[block].size;
	loop->weight += graph->blocks[block].weight;
	if (block != loop->head)
		finder->stack[(*depth)++] = block;
}

static void find_loop(struct finder *finder, uint32_t head)
{
	struct graph *graph = finder->graph;
	const struct node *nodes = finder->nodes;
	uint32_t parent = graph->blocks[head].loop;
	uint64_t repeats = 0;
	size_t depth = 0;
	bool is_loop = false;
	graph->loops[graph->loop_count] = (struct graph_loop){
		head, parent, parent == GRAPH_NONE ? 1 : graph->loops[parent].depth + 1, 0, 0, 0};
	for (uint32_t at = nodes[head].first_in; at < nodes[head + 1].first_in; at++) {
		struct graph_edge *edge = &graph->edges[finder->inward[at]];
		edge->is_back = dominates(nodes, head, edge->from);
		if (!edge->is_back)
			continue;
		is_loop = true;
		repeats += edge->count;
		add_to_body(finder, head, &depth);
		add_to_body(finder, edge->from, &depth);
	}
	while (depth > 0) {
		uint32_t block = finder->stack[--depth];
		for (uint32_t at = nodes[block].first_in; at < nodes[block + 1].first_in; at++)
			add_to_body(finder, graph->edges[finder->inward[at]].from, &depth);
	}
	if (is_loop && !graph->is_estimate && graph->blocks[head].count > repeats)
		graph->loops[graph->loop_count].entries = graph->blocks[head].count - repeats;
	graph->loop_count += is_loop;
}

struct trail_error *graph_find_loops(struct graph *graph)
{
	uint32_t count = (uint32_t)graph->block_count;
	AUTO_FREE struct node *nodes = calloc(count + 1, sizeof(*nodes));
	AUTO_FREE uint32_t *words =
		calloc(graph->edge_count + 2 * (size_t)count + 1, sizeof(*words));
	graph->loops = calloc(count + 1, sizeof(*graph->loops));
	if (!nodes || !words || !graph->loops)
		return error_no_memory();
	struct finder finder = {graph, nodes, words + 2 * (size_t)count, words, words + count,
				count, 0};
	index_edges(&finder);
	if (graph->entry != GRAPH_NONE)
		search_from(&finder, graph->entry);
	uint32_t reached = finder.numbered;
	for (uint32_t i = 0; i < count; i++)
		search_from(&finder, i);
	find_dominators(&finder, reached);
	for (uint32_t i = count; i-- > 0;)
		find_loop(&finder, finder.order[i]);
	return NULL;
}
