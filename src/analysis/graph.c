#include "analysis/graph.h"

#include "base/array.h"
#include "base/cleanup.h"
#include "trail/search.h"

bool graph_falls_through(const struct isa_class *class)
{
	return class->conditional ||
	       (class->ending != TRAIL_ENDING_JUMP && class->ending != TRAIL_ENDING_INDIRECT_JUMP &&
		class->ending != TRAIL_ENDING_RETURN);
}

uint32_t graph_instruction_at(const struct graph *graph, uint64_t offset)
{
	size_t at = COUNT_LEADING(graph->instruction_count, graph->instructions[i].offset < offset);
	return at < graph->instruction_count && graph->instructions[at].offset == offset
		       ? (uint32_t)at
		       : GRAPH_NONE;
}

uint32_t graph_block_of(const struct graph *graph, uint32_t instruction)
{
	return (uint32_t)COUNT_LEADING(graph->block_count, graph->blocks[i].first <= instruction) -
	       1;
}

struct builder {
	const struct graph_source *source;
	struct graph *graph;
	size_t edge_capacity;
	bool *leads; /* for each instruction */
};

static bool is_call(const struct isa_class *class)
{
	return class->ending == TRAIL_ENDING_CALL || class->ending == TRAIL_ENDING_INDIRECT_CALL;
}

/* Until the blocks are known, edges join instructions. */
static bool add_edge(struct builder *builder, uint32_t from, uint32_t to, uint64_t count,
		     bool is_jump)
{
	struct graph *graph = builder->graph;
	if (!ARRAY_RESERVE(graph->edges, builder->edge_capacity, graph->edge_count + 1))
		return false;
	graph->edges[graph->edge_count++] =
		(struct graph_edge){from, to, count, is_jump, false, false};
	return true;
}

/* Jumps to another function get GRAPH_NONE as their end. */
static bool add_jumps(struct builder *builder, uint32_t from, const struct isa_class *class)
{
	const struct code_counts *counts = builder->source->counts;
	const struct graph *graph = builder->graph;
	const struct counted_instruction *instruction = &graph->instructions[from];
	size_t counted = code_counts_from(counts, instruction->module, instruction->offset);
	bool has_edges = counted < counts->instruction_count &&
			 counts->instructions[counted].module == instruction->module &&
			 counts->instructions[counted].offset == instruction->offset;
	bool is_direct = class->ending == TRAIL_ENDING_BRANCH || class->ending == TRAIL_ENDING_JUMP;
	bool has_jump = false, is_whole = true;
	for (size_t i = has_edges ? code_counts_edges_from(counts, counted) : counts->edge_count;
	     i < counts->edge_count && counts->edges[i].from == counted; i++) {
		const struct counted_instruction *target =
			&counts->instructions[counts->edges[i].to];
		bool may_stay = class->ending != TRAIL_ENDING_RETURN &&
				target->module == instruction->module;
		is_whole &= add_edge(builder, from,
				     may_stay ? graph_instruction_at(graph, target->offset)
					      : GRAPH_NONE,
				     counts->edges[i].count, true);
		has_jump = true;
	}
	uint32_t target = is_direct ? graph_instruction_at(graph, class->target) : GRAPH_NONE;
	bool only_falls = is_direct && class->target == instruction->offset + instruction->size;
	return has_jump || only_falls ? is_whole : add_edge(builder, from, target, 0, true);
}

static bool add_edges_of(struct builder *builder, uint32_t from)
{
	const struct graph *graph = builder->graph;
	const struct counted_instruction *instruction = &graph->instructions[from];
	struct isa_class class = {0};
	isa_classify(instruction->isa, instruction->bytes, instruction->size, instruction->offset,
		     &class);
	uint32_t next = graph_instruction_at(graph, instruction->offset + instruction->size);
	bool jumps = class.ending != TRAIL_ENDING_NONE && class.ending != TRAIL_ENDING_SYSCALL &&
		     !is_call(&class);
	bool falls = graph_falls_through(&class) || instruction->falls ||
		     (jumps && class.target == instruction->offset + instruction->size);
	if (jumps && !add_jumps(builder, from, &class))
		return false;
	if (from + 1 < graph->instruction_count && (jumps || next != from + 1))
		builder->leads[from + 1] = true;
	/* How often a call came back is worked out later. */
	return !falls || next == GRAPH_NONE ||
	       add_edge(builder, from, next, is_call(&class) ? UINT64_MAX : instruction->falls,
			false);
}

static void count_returns(struct graph *graph, uint64_t *arrivals)
{
	for (const struct graph_edge *edge = graph->edges; edge < graph->edges + graph->edge_count;
	     edge++) {
		if (edge->is_jump && edge->to != GRAPH_NONE)
			arrivals[edge->to] += edge->count;
	}
	for (struct graph_edge *edge = graph->edges; edge < graph->edges + graph->edge_count;
	     edge++) {
		if (edge->count != UINT64_MAX)
			continue;
		uint64_t next = graph->instructions[edge->to].count;
		uint64_t returns = next > arrivals[edge->to] ? next - arrivals[edge->to] : 0;
		uint64_t calls = graph->instructions[edge->from].count;
		edge->count = graph->is_estimate ? 0 : returns < calls ? returns : calls;
	}
}

/* A call that did not always return, or a fault, cuts a block too, so that one count is true of it.
 */
static void cut_blocks(struct graph *graph, bool *leads)
{
	uint32_t entry = graph_instruction_at(graph, graph->function->start);
	for (const struct graph_edge *edge = graph->edges; edge < graph->edges + graph->edge_count;
	     edge++) {
		if (edge->to != GRAPH_NONE && (edge->is_jump || edge->to != edge->from + 1))
			leads[edge->to] = true;
	}
	for (uint32_t i = 0; i < graph->instruction_count; i++) {
		uint64_t count = graph->instructions[i].count;
		if (!i || leads[i] || i == entry ||
		    (!graph->is_estimate && count != graph->instructions[i - 1].count))
			graph->blocks[graph->block_count++] =
				(struct graph_block){i, .loop = GRAPH_NONE};
		struct graph_block *block = &graph->blocks[graph->block_count - 1];
		block->size++;
		block->weight += count;
		block->count = graph->is_estimate ? block->weight : count;
		graph->weight += count;
	}
	graph->entry = entry == GRAPH_NONE ? GRAPH_NONE : graph_block_of(graph, entry);
}

static void join_blocks(struct graph *graph)
{
	size_t kept = 0;
	for (size_t i = 0; i < graph->edge_count; i++) {
		struct graph_edge edge = graph->edges[i];
		edge.from = graph_block_of(graph, edge.from);
		struct graph_block *block = &graph->blocks[edge.from];
		if (edge.to == GRAPH_NONE) {
			block->can_exit = true;
			block->exits += edge.count;
		} else if (graph->blocks[graph_block_of(graph, edge.to)].first == edge.to) {
			edge.to = graph_block_of(graph, edge.to);
			graph->edges[kept++] = edge;
		}
	}
	graph->edge_count = kept;
}

struct trail_error *graph_make(const struct graph_source *source,
			       const struct symbol_function *function, struct graph *out)
{
	out->function = function;
	out->is_estimate = source->is_estimate;
	struct trail_error *err = graph_find_code(source, out);
	if (err)
		return err;
	AUTO_FREE bool *leads = calloc(out->instruction_count, sizeof(*leads));
	AUTO_FREE uint64_t *arrivals = calloc(out->instruction_count, sizeof(*arrivals));
	struct builder builder = {source, out, 0, leads};
	out->blocks = calloc(out->instruction_count, sizeof(*out->blocks));
	bool is_whole = leads && arrivals && out->blocks;
	for (uint32_t i = 0; is_whole && i < out->instruction_count; i++)
		is_whole = add_edges_of(&builder, i);
	if (!is_whole)
		return error_no_memory();
	count_returns(out, arrivals);
	cut_blocks(out, leads);
	join_blocks(out);
	return graph_find_loops(out);
}

void graph_release(struct graph *graph)
{
	free(graph->instructions);
	free(graph->blocks);
	free(graph->edges);
	free(graph->loops);
}
