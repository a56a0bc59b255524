#include "analysis/graph_paths.h"

#include "analysis/pair_map.h"
#include "analysis/run_scan.h"
#include "base/array.h"
#include "base/cleanup.h"

/* Calls that were left by longjmp or an exception pile up, and past this many are dropped. */
#define CALLS_MAX 65536

/* Paths share their beginnings, as a tree. Prefix 0 is the empty one. */
struct prefix {
	uint32_t parent;
	uint32_t block;
	uint64_t length; /* in instructions */
	uint64_t count;	 /* of the paths that end here */
};

enum edge_kind {
	NO_EDGE,
	FORWARDS,
	ROUND,
};

struct tracer {
	const struct graph *graph;
	struct pair_map edges;
	struct pair_map children;
	struct prefix *prefixes;
	size_t prefix_count, prefix_capacity;
	bool is_partial, lacks_memory;
	uint32_t calls[CALLS_MAX]; /* each open call's prefix */
	size_t depth;
	uint32_t last_instruction; /* GRAPH_NONE if other code has run since */
	uint64_t table;
	uint32_t firsts[FLOW_RUNS_MAX]; /* the instruction where each piece starts, or GRAPH_NONE */
};

static uint32_t extend(struct tracer *tracer, uint32_t parent, uint32_t block)
{
	struct pair key = {parent, block};
	uint32_t child = pair_map_get(&tracer->children, key);
	tracer->is_partial |= !child && tracer->prefix_count == PATH_PREFIXES_MAX;
	if (child || tracer->prefix_count == PATH_PREFIXES_MAX)
		return child;
	child = (uint32_t)tracer->prefix_count;
	if (!ARRAY_RESERVE(tracer->prefixes, tracer->prefix_capacity, child + 1) ||
	    !pair_map_add(&tracer->children, key, child)) {
		tracer->lacks_memory = true;
		return 0;
	}
	tracer->prefixes[tracer->prefix_count++] = (struct prefix){
		parent, block, tracer->prefixes[parent].length + tracer->graph->blocks[block].size,
		0};
	return child;
}

static void end_call(struct tracer *tracer)
{
	tracer->prefixes[tracer->calls[--tracer->depth]].count++;
}

static bool is_call(const struct counted_instruction *instruction)
{
	return instruction->ending == TRAIL_ENDING_CALL ||
	       instruction->ending == TRAIL_ENDING_INDIRECT_CALL;
}

static void enter_block(struct tracer *tracer, uint32_t block)
{
	const struct graph *graph = tracer->graph;
	uint32_t last = tracer->last_instruction;
	bool is_called = block == graph->entry &&
			 (last == GRAPH_NONE || is_call(&graph->instructions[last]));
	if (is_called || !tracer->depth) {
		tracer->depth %= CALLS_MAX;
		tracer->calls[tracer->depth++] = extend(tracer, 0, block);
		return;
	}
	uint32_t *top = &tracer->calls[tracer->depth - 1];
	if (pair_map_get(&tracer->edges, (struct pair){tracer->prefixes[*top].block, block}) !=
		    FORWARDS ||
	    !*top) {
		tracer->prefixes[*top].count++;
		*top = 0;
	}
	*top = extend(tracer, *top, block);
}

/* Control goes on at `next`, which may be GRAPH_NONE. */
static void note_leaving(struct tracer *tracer, uint32_t next)
{
	const struct graph *graph = tracer->graph;
	uint32_t last = tracer->last_instruction;
	if (last == GRAPH_NONE || !tracer->depth)
		return;
	const struct graph_block *block = &graph->blocks[graph_block_of(graph, last)];
	bool returns = graph->instructions[last].ending == TRAIL_ENDING_RETURN && next != last + 1;
	if (block->can_exit && last + 1 == block->first + block->size &&
	    (returns || next == GRAPH_NONE))
		end_call(tracer);
}

static void trace_piece(struct tracer *tracer, uint32_t first, uint32_t count)
{
	const struct graph *graph = tracer->graph;
	note_leaving(tracer, first);
	for (uint32_t block = first == GRAPH_NONE ? GRAPH_NONE : graph_block_of(graph, first);
	     block < graph->block_count && graph->blocks[block].first < first + count; block++) {
		if (graph->blocks[block].first > first)
			tracer->last_instruction = graph->blocks[block].first - 1;
		if (graph->blocks[block].first >= first)
			enter_block(tracer, block);
	}
	tracer->last_instruction = first == GRAPH_NONE || first + count > graph->instruction_count
					   ? GRAPH_NONE
					   : first + count - 1;
}

static uint32_t first_of(const struct graph *graph, const struct run_piece *piece)
{
	const struct trail_block *block = piece->block;
	uint64_t address = run_piece_address(piece, 0);
	return block->module != graph->function->module
		       ? GRAPH_NONE
		       : graph_instruction_at(graph, block->module
							     ? block->module_offset + address -
								       block->address
							     : address);
}

static struct trail_error *trace_slice(void *context, const struct run_slice *slice)
{
	struct tracer *tracer = context;
	for (size_t i = 0; tracer->table != slice->table && i < slice->piece_count; i++)
		tracer->firsts[i] = first_of(tracer->graph, &slice->pieces[i]);
	tracer->table = slice->table;
	for (size_t i = 0; i < slice->step_count; i++) {
		size_t piece = slice->steps ? slice->steps[i] : 0;
		if (tracer->firsts[piece] != GRAPH_NONE || tracer->last_instruction != GRAPH_NONE)
			trace_piece(tracer, tracer->firsts[piece], slice->pieces[piece].count);
	}
	return tracer->lacks_memory ? error_no_memory() : NULL;
}

static struct trail_error *trace_range(struct tracer *tracer, struct run_scan *scan,
				       struct selection_range range)
{
	size_t count;
	const struct flow_chunk *chunks = trail_flow_chunks(scan->trail, range.stream, &count);
	struct trail_error *err = NULL;
	tracer->last_instruction = GRAPH_NONE;
	for (const struct flow_chunk *chunk = chunks; !err && chunk < chunks + count; chunk++)
		err = run_scan_span(scan, run_scan_overlap(chunk, range), trace_slice, tracer);
	while (tracer->depth)
		end_call(tracer);
	return err;
}

static bool add_heaviest(struct tracer *tracer, struct graph_paths *paths)
{
	struct prefix *prefixes = tracer->prefixes, *best = prefixes;
	for (struct prefix *each = prefixes + 1; each < prefixes + tracer->prefix_count; each++)
		best = each->count * each->length > best->count * best->length ? each : best;
	struct graph_path path = {NULL, 0, best->count, best->count * best->length};
	for (const struct prefix *at = best; at != prefixes; at = &prefixes[at->parent])
		path.length++;
	path.blocks = path.length ? calloc(path.length, sizeof(*path.blocks)) : NULL;
	tracer->lacks_memory |= path.length && !path.blocks;
	if (!path.blocks)
		return false;
	size_t place = path.length;
	for (const struct prefix *at = best; at != prefixes; at = &prefixes[at->parent])
		path.blocks[--place] = at->block;
	best->count = 0;
	paths->items[paths->count++] = path;
	return true;
}

struct trail_error *graph_paths_find(const struct trail *trail, const struct selection *threads,
				     const struct graph *graph, size_t most,
				     struct graph_paths *out)
{
	AUTO_RUN_SCAN struct run_scan scan = {.trail = trail};
	AUTO_FREE struct tracer *tracer = calloc(1, sizeof(*tracer));
	out->items = calloc(most + 1, sizeof(*out->items));
	if (!tracer || !out->items || !ARRAY_RESERVE(tracer->prefixes, tracer->prefix_capacity, 1))
		return error_no_memory();
	tracer->graph = graph;
	tracer->prefixes[tracer->prefix_count++] = (struct prefix){0};
	for (const struct graph_edge *edge = graph->edges; edge < graph->edges + graph->edge_count;
	     edge++) {
		struct pair key = {edge->from, edge->to};
		tracer->lacks_memory |=
			!pair_map_get(&tracer->edges, key) &&
			!pair_map_add(&tracer->edges, key, edge->closes_cycle ? ROUND : FORWARDS);
	}
	struct trail_error *err = NULL;
	for (size_t i = 0; !err && most && i < threads->count; i++)
		err = trace_range(tracer, &scan, threads->ranges[i]);
	while (!err && out->count < most && add_heaviest(tracer, out)) {
	}
	out->is_partial = tracer->is_partial;
	pair_map_release(&tracer->edges);
	pair_map_release(&tracer->children);
	free(tracer->prefixes);
	return err ? err : tracer->lacks_memory ? error_no_memory() : NULL;
}

void graph_paths_release(struct graph_paths *paths)
{
	for (size_t i = 0; i < paths->count; i++)
		free(paths->items[i].blocks);
	free(paths->items);
}
