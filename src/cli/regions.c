#include <inttypes.h>
#include <stdlib.h>

#include "analysis/hot_regions.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/counts_reader.h"
#include "cli/terminal.h"

#define COVERAGE_BY_DEFAULT 90

static double share(uint64_t weight, const struct graph_source *source)
{
	return source->counts->total ? (double)weight / (double)source->counts->total : 0;
}

static void print_region(const struct graph_source *source, const struct hot_region *region)
{
	const char *file;
	uint32_t line;
	print_styled(stdout, STYLE_PLAIN, "%s%5.1f%% %7" PRIu32, source->is_estimate ? "~" : " ",
		     100 * share(region->weight, source), region->size);
	if (!source->is_estimate)
		print_styled(stdout, STYLE_PLAIN, " %13s %15s", format_count(region->entries).text,
			     region->depth ? format_count(region->iterations).text : "");
	print_styled(stdout, STYLE_POSITION, "  %#14" PRIx64 "  ", region->address);
	if (region->depth)
		print_styled(stdout, STYLE_PLAIN, "loop of depth %" PRIu32 " in ", region->depth);
	print_styled(stdout, STYLE_FUNCTION, "%s", region->function->name);
	if (symbols_line(source->symbols, region->function->module, region->offset, &file, &line))
		print_styled(stdout, STYLE_SOURCE, " %s:%" PRIu32, text_base_name(file), line);
	print_newline(stdout);
}

static void print_regions(const struct graph_source *source, const struct hot_regions *regions)
{
	terminal_page();
	print_line(stdout, STYLE_HEADING, "  share    size%s         address  region",
		   source->is_estimate ? "" : "       entries      iterations");
	for (size_t i = 0; i < regions->count; i++)
		print_region(source, &regions->items[i]);
	print_newline(stdout);
	print_line(stdout, STYLE_PLAIN, "They cover %.1f%% of %s %s.",
		   100 * share(regions->covered, source), format_count(source->counts->total).text,
		   source->is_estimate ? "samples. Every share is an estimate" : "instructions");
}

static void put_regions(const struct graph_source *source, const struct hot_regions *regions)
{
	struct json_writer json = {.out = stdout};
	json_open_object(&json, NULL);
	json_put_bool(&json, "estimated", source->is_estimate);
	json_put_unsigned(&json, "total", source->counts->total);
	json_put_real(&json, "coverage", share(regions->covered, source));
	json_open_array(&json, "regions");
	for (const struct hot_region *region = regions->items;
	     region < regions->items + regions->count; region++) {
		json_open_object(&json, NULL);
		json_put_string(&json, "kind", region->depth ? "loop" : "function");
		json_put_string(&json, "function", region->function->name);
		json_put_address(&json, "address", region->address);
		json_put_unsigned(&json, "depth", region->depth);
		json_put_unsigned(&json, "size", region->size);
		json_put_unsigned(&json, "self", region->weight);
		json_put_real(&json, "share", share(region->weight, source));
		if (!source->is_estimate)
			json_put_unsigned(&json, "entries", region->entries);
		if (!source->is_estimate && region->depth)
			json_put_unsigned(&json, "iterations", region->iterations);
		json_close_object(&json);
	}
	json_close_array(&json);
	json_close_object(&json);
}

static struct trail_error *read_regions(struct reader *reader)
{
	const struct arguments *arguments = reader->arguments;
	struct hot_request request = {
		!argument_flag(arguments, "loops"),
		!argument_flag(arguments, "functions"),
		argument_number(arguments, "min-size", 0),
		argument_number(arguments, "max-size", UINT64_MAX),
		(double)argument_number(arguments, "coverage", COVERAGE_BY_DEFAULT) / 100,
		argument_number(arguments, "top", SIZE_MAX),
	};
	AUTO_CODE_COUNTS struct code_counts counts = {0};
	struct graph_source source;
	struct hot_regions regions = {0};
	struct trail_error *error = reader_count_code(reader, &counts, &source);
	error = error ? error : hot_regions_find(&source, &request, &regions);
	if (!error)
		(reader->json ? put_regions : print_regions)(&source, &regions);
	free(regions.items);
	return error;
}

static int run_regions(const struct arguments *arguments)
{
	return argument_number(arguments, "coverage", 0) > 100
		       ? usage_error(arguments->command,
				     "--coverage is a percentage, from 1 to 100")
		       : reader_run(arguments, read_regions);
}

static const struct command_option options[] = {
	{"functions", .group = 1, .help = "List only functions."},
	{"loops", .group = 1, .help = "List only loops."},
	{"min-size", 0, OPTION_NUMBER, "N", .help = "Leave out code of fewer than N instructions."},
	{"max-size", 0, OPTION_NUMBER, "N", .help = "Leave out code of more than N instructions."},
	{"coverage", 0, OPTION_NUMBER, "PERCENT", .minimum = 1,
	 .help = "Stop once the list has this share of the run. The default is 90."},
	{"top", 0, OPTION_NUMBER, "N", .minimum = 1, .help = "Stop after N."},
	{0},
};

const struct command command_regions = {
	.name = "regions",
	.summary = "List functions and loops by their share of the run",
	.description = "A region's share is its own instructions, without those of what it calls. "
		       "From a trail that has only samples, the shares are estimates.",
	.operands = OPERANDS_TRAIL,
	.options = options,
	.examples =
		(const struct command_example[]){
			{"backtrail regions", "What makes up nine tenths of the run."},
			{"backtrail regions --loops --max-size 100 --coverage 50",
			 "Small, hot loops."},
			{0},
		},
	.run = run_regions,
};
