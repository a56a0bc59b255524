#include <string.h>

#include "analysis/function_lookup.h"
#include "cli/counts_reader.h"
#include "cli/graph_view.h"
#include "cli/output_file.h"
#include "cli/terminal.h"

#define PATHS_BY_DEFAULT 5
#define PATHS_MAX 1000

enum format {
	FORMAT_TEXT,
	FORMAT_JSON,
	FORMAT_DOT,
	FORMAT_SVG,
};

static const char *const formats[] = {"text", "json", "dot", "svg", NULL};

static struct trail_error *write_graph(const struct reader *reader, enum format format,
				       const struct graph_view *view)
{
	const char *path = argument_text(reader->arguments, "output");
	FILE *out = stdout;
	struct trail_error *error =
		path && strcmp(path, "-") != 0 ? output_open(path, reader->path, &out) : NULL;
	if (error)
		return error;
	if (format == FORMAT_TEXT && out == stdout)
		terminal_page();
	if (format == FORMAT_SVG)
		error = graph_write_svg(view, out);
	else
		(format == FORMAT_TEXT	 ? graph_print
		 : format == FORMAT_JSON ? graph_put_json
					 : graph_write_dot)(view, out);
	return out == stdout ? error : output_finish(path, out, error);
}

static struct trail_error *read_cfg(struct reader *reader)
{
	const struct arguments *arguments = reader->arguments;
	enum format format =
		argument_choice(arguments, "format", reader->json ? FORMAT_JSON : FORMAT_TEXT);
	const char *name = argument_text(arguments, "function");
	uint64_t most = argument_number(arguments, "paths", PATHS_BY_DEFAULT);
	AUTO_CODE_COUNTS struct code_counts counts = {0};
	AUTO_GRAPH struct graph graph = {0};
	struct graph_paths paths = {0};
	struct graph_source source;
	const struct symbol_function *function = NULL;
	struct trail_error *error = reader_count_code(reader, &counts, &source);
	error = error ? error
		      : function_lookup_in(reader->trail, reader->symbols, &counts, name,
					   &function);
	error = error ? error : graph_make(&source, function, &graph);
	if (!error && !source.is_estimate && format <= FORMAT_JSON && !reader->damaged)
		error = graph_paths_find(reader->trail, &reader->threads, &graph,
					 most < PATHS_MAX ? most : PATHS_MAX, &paths);
	if (!error)
		error = write_graph(
			reader, format,
			&(struct graph_view){reader->symbols, &graph, &paths, counts.total});
	graph_paths_release(&paths);
	return error;
}

static int run_cfg(const struct arguments *arguments)
{
	return reader_run(arguments, read_cfg);
}

static const struct command_option options[] = {
	{"function", 'f', OPTION_TEXT, "NAME",
	 .help = "The function, by name or by an address in it. The default holds the hottest "
		 "instruction."},
	{"format", 0, OPTION_CHOICE, "NAME", formats,
	 .help = "How to show it. svg needs Graphviz."},
	{"output", 'o', OPTION_PATH, "FILE", .help = "Write to FILE, replacing it."},
	{"paths", 0, OPTION_NUMBER, "N", .help = "List the N hottest paths. The default is 5."},
	{0},
};

const struct command command_cfg = {
	.name = "cfg",
	.summary = "Show a function's control-flow graph, with exact counts",
	.description =
		"Gives each block and edge with how often it ran, the loops, and the hottest "
		"paths. Blocks that never ran are read from the function's file. From a "
		"trail that has only samples, the figures are estimates.",
	.operands = OPERANDS_TRAIL,
	.options = options,
	.examples =
		(const struct command_example[]){
			{"backtrail cfg --function parse", "As text, with the disassembly."},
			{"backtrail cfg --function parse --format svg -o parse.svg",
			 "As a picture."},
			{0},
		},
	.run = run_cfg,
};
