#include <errno.h>
#include <inttypes.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/graph_view.h"
#include "cli/terminal.h"
#include "isa/isa.h"

/* Graphviz takes minutes to lay out more. */
#define DRAWN_BLOCKS_MAX 3000
#define DRAWN_INSTRUCTIONS_MAX 40

/* In a quoted label, Graphviz gives a meaning to backslashes and to entities. */
static void write_label_text(const char *text, FILE *out)
{
	while (*text) {
		uint32_t character;
		size_t size = text_decode(text, &character);
		if (!size || text_is_control(character))
			fputc('?', out);
		else if (character == '&')
			fputs("&amp;", out);
		else
			fprintf(out, "%s%.*s", character == '"' || character == '\\' ? "\\" : "",
				(int)size, text);
		text += size ? size : 1;
	}
}

static void write_block(const struct graph *graph, size_t number, uint64_t heaviest, FILE *out)
{
	const struct graph_block *block = &graph->blocks[number];
	fprintf(out, "  b%zu [label=\"B%zu  %s%s", number + 1, number + 1,
		graph->is_estimate ? "~" : "", format_count(block->count).text);
	if (block->loop != GRAPH_NONE && graph->loops[block->loop].head == number)
		fprintf(out, "  head of L%" PRIu32, block->loop + 1);
	fputs("\\l", out);
	for (size_t i = 0; i < block->size && i < DRAWN_INSTRUCTIONS_MAX; i++) {
		const struct counted_instruction *at = &graph->instructions[block->first + i];
		struct isa_instruction text;
		isa_disassemble(at->isa, at->bytes, at->size, at->address, &text);
		fprintf(out, "%" PRIx64 "  ", at->address);
		write_label_text(text.text, out);
		fputs("\\l", out);
	}
	if (block->size > DRAWN_INSTRUCTIONS_MAX)
		fprintf(out, "and %" PRIu32 " more\\l", block->size - DRAWN_INSTRUCTIONS_MAX);
	if (block->count)
		fprintf(out, "\", style=filled, fillcolor=\"0.06 %.2f 1\"];\n",
			0.05 + 0.6 * (double)block->weight / (double)heaviest);
	else
		fputs("\", style=dashed, fontcolor=gray45];\n", out);
}

void graph_write_dot(const struct graph_view *view, FILE *out)
{
	const struct graph *graph = view->graph;
	uint64_t heaviest = 1;
	fputs("digraph cfg {\n  labelloc=t;\n  label=\"", out);
	write_label_text(graph->function->name, out);
	fprintf(out,
		"%s\";\n  node [shape=box, fontname=monospace, fontsize=10];\n  edge "
		"[fontsize=10];\n",
		graph->is_estimate ? " (estimated from samples)" : "");
	for (size_t i = 0; i < graph->block_count; i++)
		heaviest = graph->blocks[i].weight > heaviest ? graph->blocks[i].weight : heaviest;
	for (size_t i = 0; i < graph->block_count; i++)
		write_block(graph, i, heaviest, out);
	for (const struct graph_edge *edge = graph->edges; edge < graph->edges + graph->edge_count;
	     edge++)
		fprintf(out, "  b%" PRIu32 " -> b%" PRIu32 " [label=\" %s\"%s%s];\n",
			edge->from + 1, edge->to + 1,
			edge->count ? format_count(edge->count).text : "",
			edge->count || graph->is_estimate ? "" : ", style=dashed",
			edge->is_back ? ", color=blue" : "");
	fputs("}\n", out);
}

struct trail_error *graph_write_svg(const struct graph_view *view, FILE *out)
{
	if (view->graph->block_count > DRAWN_BLOCKS_MAX)
		return error_new(TRAIL_ERROR_UNSUPPORTED,
				 "its %zu blocks are too many to draw, and the limit is %d; use "
				 "--format dot, or text",
				 view->graph->block_count, DRAWN_BLOCKS_MAX);
	FILE *source = tmpfile();
	if (!source)
		return error_system(errno, "can't make a temporary file");
	graph_write_dot(view, source);
	rewind(source);
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, fileno(source), STDIN_FILENO);
	posix_spawn_file_actions_adddup2(&actions, fileno(out), STDOUT_FILENO);
	pid_t pid;
	int status = 0;
	int failure = posix_spawnp(&pid, "dot", &actions, NULL, (char *[]){"dot", "-Tsvg", NULL},
				   environ);
	posix_spawn_file_actions_destroy(&actions);
	fclose(source);
	if (failure)
		return error_system(failure,
				    "SVG needs Graphviz (apt install graphviz): can't run dot");
	waitpid(pid, &status, 0);
	return status ? error_new(TRAIL_ERROR_SYSTEM, "Graphviz's dot failed; try --format dot")
		      : NULL;
}
