#include <inttypes.h>

#include "base/json.h"
#include "base/text.h"
#include "cli/graph_view.h"
#include "cli/terminal.h"
#include "isa/isa.h"

static double percent(uint64_t part, uint64_t whole)
{
	return whole ? 100 * (double)part / (double)whole : 0;
}

static void print_heading(const struct graph_view *view, uint32_t number, FILE *out)
{
	const struct graph *graph = view->graph;
	const struct graph_block *block = &graph->blocks[number];
	const char *file;
	uint32_t line;
	print_styled(out, STYLE_HEADING, "B%" PRIu32, number + 1);
	if (graph->is_estimate)
		print_styled(out, STYLE_PLAIN, "  ~%.1f%%", percent(block->weight, graph->weight));
	else if (block->count)
		print_styled(out, STYLE_PLAIN, "  %s time%s, %.1f%%",
			     format_count(block->count).text, format_plural(block->count),
			     percent(block->weight, graph->weight));
	else
		print_styled(out, STYLE_WARNING, "  never ran");
	if (block->loop != GRAPH_NONE)
		print_styled(out, STYLE_EVENT, "  %s L%" PRIu32,
			     graph->loops[block->loop].head == number ? "head of" : "in",
			     block->loop + 1);
	if (symbols_line(view->symbols, graph->function->module,
			 graph->instructions[block->first].offset, &file, &line))
		print_styled(out, STYLE_SOURCE, "  %s:%" PRIu32, text_base_name(file), line);
	print_newline(out);
}

static void print_way_out(const struct graph *graph, uint64_t count, FILE *out)
{
	if (count || !graph->is_estimate)
		print_styled(out, STYLE_FAINT, " (%s%s)", graph->is_estimate ? "~" : "",
			     format_count(count).text);
}

static void print_blocks(const struct graph_view *view, FILE *out)
{
	const struct graph *graph = view->graph;
	const struct graph_edge *edge = graph->edges;
	for (uint32_t number = 0; number < graph->block_count; number++) {
		const struct graph_block *block = &graph->blocks[number];
		print_newline(out);
		print_heading(view, number, out);
		for (const struct counted_instruction *at = graph->instructions + block->first;
		     at < graph->instructions + block->first + block->size; at++) {
			struct isa_instruction text;
			isa_disassemble(at->isa, at->bytes, at->size, at->address, &text);
			print_line(out, block->count ? STYLE_PLAIN : STYLE_FAINT,
				   "    %" PRIx64 "  %s", at->address, text.text);
		}
		print_styled(out, STYLE_FAINT, "    ->");
		for (; edge < graph->edges + graph->edge_count && edge->from == number; edge++) {
			print_styled(out, STYLE_POSITION, " B%" PRIu32, edge->to + 1);
			print_way_out(graph, edge->count, out);
		}
		if (block->can_exit) {
			print_styled(out, STYLE_POSITION, " out");
			print_way_out(graph, block->exits, out);
		}
		print_newline(out);
	}
}

static void print_loops_and_paths(const struct graph_view *view, FILE *out)
{
	const struct graph *graph = view->graph;
	if (graph->loop_count)
		print_newline(out);
	for (size_t i = 0; i < graph->loop_count; i++) {
		const struct graph_loop *loop = &graph->loops[i];
		print_styled(out, STYLE_PLAIN, "L%zu at B%" PRIu32 ", depth %" PRIu32 ": %s%.1f%%",
			     i + 1, loop->head + 1, loop->depth, graph->is_estimate ? "~" : "",
			     percent(loop->weight, graph->weight));
		if (!graph->is_estimate)
			print_styled(out, STYLE_PLAIN, ", %s iterations from %s entries",
				     format_count(graph->blocks[loop->head].count).text,
				     format_count(loop->entries).text);
		print_newline(out);
	}
	if (view->paths->count) {
		print_newline(out);
		print_line(out, STYLE_HEADING, "Hottest paths%s",
			   view->paths->is_partial ? ", of those that there was room for" : "");
	}
	for (const struct graph_path *path = view->paths->items;
	     path < view->paths->items + view->paths->count; path++) {
		print_styled(out, STYLE_PLAIN, "%6.1f%% %14s times ",
			     percent(path->weight, graph->weight), format_count(path->count).text);
		for (size_t i = 0; i < path->length; i++)
			print_styled(out, STYLE_POSITION, " B%" PRIu32, path->blocks[i] + 1);
		print_newline(out);
	}
}

void graph_print(const struct graph_view *view, FILE *out)
{
	const struct graph *graph = view->graph;
	print_styled(out, STYLE_FUNCTION, "%s", graph->function->name);
	print_line(out, STYLE_PLAIN, " in %s: %s %s, %.1f%% of the run%s",
		   symbols_module_name(view->symbols, graph->function->module),
		   format_count(graph->weight).text,
		   graph->is_estimate ? "samples" : "instructions",
		   percent(graph->weight, view->total),
		   graph->is_estimate ? ". Every figure is an estimate." : "");
	if (graph->lacks_file)
		print_line(out, STYLE_WARNING,
			   "Its file or its extent is unknown, so only what ran is shown.");
	print_loops_and_paths(view, out);
	print_blocks(view, out);
}

static void put_blocks(struct json_writer *json, const struct graph *graph)
{
	json_open_array(json, "blocks");
	for (size_t i = 0; i < graph->block_count; i++) {
		const struct graph_block *block = &graph->blocks[i];
		json_open_object(json, NULL);
		json_put_unsigned(json, "id", i + 1);
		json_put_address(json, "address", graph->instructions[block->first].address);
		json_put_unsigned(json, "instructions", block->size);
		json_put_unsigned(json, "count", block->count);
		if (block->can_exit)
			json_put_unsigned(json, "exits", block->exits);
		if (block->loop != GRAPH_NONE)
			json_put_unsigned(json, "loop", block->loop + 1);
		json_close_object(json);
	}
	json_close_array(json);
	json_open_array(json, "edges");
	for (const struct graph_edge *edge = graph->edges; edge < graph->edges + graph->edge_count;
	     edge++) {
		json_open_object(json, NULL);
		json_put_unsigned(json, "from", edge->from + 1);
		json_put_unsigned(json, "to", edge->to + 1);
		json_put_unsigned(json, "count", edge->count);
		json_put_bool(json, "jump", edge->is_jump);
		json_put_bool(json, "back", edge->is_back);
		json_close_object(json);
	}
	json_close_array(json);
}

static void put_loops(struct json_writer *json, const struct graph *graph)
{
	json_open_array(json, "loops");
	for (size_t i = 0; i < graph->loop_count; i++) {
		const struct graph_loop *loop = &graph->loops[i];
		json_open_object(json, NULL);
		json_put_unsigned(json, "id", i + 1);
		json_put_unsigned(json, "head", loop->head + 1);
		if (loop->parent != GRAPH_NONE)
			json_put_unsigned(json, "parent", loop->parent + 1);
		json_put_unsigned(json, "self", loop->weight);
		if (!graph->is_estimate) {
			json_put_unsigned(json, "entries", loop->entries);
			json_put_unsigned(json, "iterations", graph->blocks[loop->head].count);
		}
		json_close_object(json);
	}
	json_close_array(json);
}

void graph_put_json(const struct graph_view *view, FILE *out)
{
	const struct graph *graph = view->graph;
	struct json_writer json = {.out = out};
	json_open_object(&json, NULL);
	json_put_string(&json, "function", graph->function->name);
	json_put_string(&json, "module",
			symbols_module_name(view->symbols, graph->function->module));
	json_put_bool(&json, "estimated", graph->is_estimate);
	json_put_unsigned(&json, "self", graph->weight);
	put_blocks(&json, graph);
	put_loops(&json, graph);
	json_open_array(&json, "paths");
	for (size_t i = 0; i < view->paths->count; i++) {
		const struct graph_path *path = &view->paths->items[i];
		json_open_object(&json, NULL);
		json_put_unsigned(&json, "count", path->count);
		json_open_array(&json, "blocks");
		for (size_t j = 0; j < path->length; j++)
			json_put_unsigned(&json, NULL, path->blocks[j] + 1);
		json_close_array(&json);
		json_close_object(&json);
	}
	json_close_array(&json);
	json_close_object(&json);
}
