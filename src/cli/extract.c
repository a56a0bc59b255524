#include "base/text.h"
#include "cli/extract_view.h"
#include "cli/reader.h"
#include "cli/region_options.h"
#include "cli/terminal.h"
#include "extract/clusters.h"

#define DESTINATION FIRST_FREE_GROUP

static void print_refusal(struct trail_error *error)
{
	print_warning("%s", trail_error_message(error));
	trail_error_destroy(error);
}

static struct trail_error *parse_request(const struct arguments *arguments,
					 struct extraction_request *request)
{
	const char *clusters = argument_text(arguments, "clusters");
	const char *folder = argument_text(arguments, "output");
	uint64_t most = PHASES_BY_DEFAULT;
	uint64_t coverage = argument_number(arguments, "coverage", 100);
	if (clusters && *clusters &&
	    (!text_to_number(clusters, &most) || !most || most > CLUSTERS_MAX))
		return error_new(TRAIL_ERROR_ARGUMENT, "--clusters takes a number from 1 to %d",
				 CLUSTERS_MAX);
	if (coverage > 100)
		return error_new(TRAIL_ERROR_ARGUMENT, "--coverage is a percentage, from 1 to 100");
	*request = (struct extraction_request){
		.finds_phases = argument_flag(arguments, "auto"),
		.clusters_exactly = clusters && *clusters,
		.coverage = (double)coverage / 100,
		.store = argument_text(arguments, "store"),
		.sysroot = argument_text(arguments, "sysroot"),
		.format =
			(enum benchmark_format)argument_choice(arguments, "format", BENCHMARK_ELF),
		.checks = !argument_flag(arguments, "no-check"),
		.progress = progress_add,
		.refused = print_refusal,
	};
	request->clusters = clusters || request->finds_phases ? most : 0;
	if (!argument_flag(arguments, "list"))
		request->folder = folder ? folder : "benchmarks";
	bool takes_one = request->folder && !request->clusters && !argument_flag(arguments, "all");
	request->picking = (struct picking){takes_one ? PICK_FIRST : PICK_ALL, .number = 1};
	region_options_picking(arguments, &request->picking);
	struct trail_error *error = region_options_rule(arguments, &request->rule);
	if (!error && region_rule_is_empty(&request->rule) && !request->finds_phases)
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "say what to extract: --auto, --function, --between or --window");
	return error;
}

static struct trail_error *read_extract(struct reader *reader)
{
	struct extraction_request request;
	struct extraction result = {0};
	bool shows_stats = argument_flag(reader->arguments, "stats");
	struct trail_error *error = reader_require_flow(reader);
	error = error ? error : parse_request(reader->arguments, &request);
	if (error)
		return error;
	request.source = (struct region_source){reader->trail, reader->symbols, &reader->threads};
	progress_start("Extracting", (request.clusters ? 2 : 1) * reader_selected_length(reader));
	error = extraction_run(&request, &result);
	progress_stop();
	if (!error && request.folder && result.count)
		error = extraction_write_manifest(request.folder, reader->path, &result);
	if (!error && reader->json)
		extraction_put_json(stdout, &result, shows_stats);
	else if (!error)
		extraction_print(&request, &result);
	if (shows_stats && !reader->json)
		extraction_print_stats(&result);
	if (!error && result.missing)
		error = error_new(TRAIL_ERROR_UNSUPPORTED,
				  "%zu of the %zu that were wanted %s refused", result.missing,
				  result.missing + result.count,
				  result.missing == 1 ? "was" : "were");
	extraction_release(&result);
	return error;
}

static int run_extract(const struct arguments *arguments)
{
	struct extraction_request request;
	struct trail_error *error = parse_request(arguments, &request);
	if (!error)
		return reader_run(arguments, read_extract);
	int status = usage_error(arguments->command, "%s", trail_error_message(error));
	trail_error_destroy(error);
	return status;
}

static const struct command_option options[] = {
	{"output", 'o', OPTION_PATH, "DIR", .group = DESTINATION,
	 .help = "Write the benchmarks there. The default is ./benchmarks."},
	{"list", .group = DESTINATION, .help = "Only list the regions. That needs no state."},
	{"auto", .group = KIND_OF_REGION,
	 .help = "Find the run's phases, and take a weighted window of each."},
	REGION_OPTIONS,
	{"all", .group = WAY_OF_PICKING, .help = "Take them all. The default is the first."},
	{"clusters", 0, OPTION_TEXT, "N", .is_optional = true,
	 .help = "Cluster the regions by their blocks, pages and length, and take one of each "
		 "kind, "
		 "with a weight. Without N, find how many kinds there are, up to 30."},
	{"coverage", 0, OPTION_NUMBER, "PERCENT", .minimum = 1,
	 .help = "Leave out the lightest clusters, once the others stand for this share."},
	{"store", 0, OPTION_PATH, "FILE",
	 .help = "Also keep the regions, clusters and captures in this SQLite database."},
	{"format", 0, OPTION_CHOICE, "FORMAT", benchmark_formats,
	 .help = "With mpt, also write Microprobe's test, state and access trace for each."},
	{"sysroot", 0, OPTION_PATH, "DIR",
	 .help = "For a program of another ISA, as it was given to `record`."},
	{"no-check", .help = "Don't run each benchmark once to check it."},
	{"stats", .help = "Show where the time went."},
	{0},
};

const struct command command_extract = {
	.name = "extract",
	.summary = "Cut regions out of a run, as benchmarks that check themselves",
	.description =
		"Writes each region as a program of its own, with only the pages that it touches. "
		"That restores the registers and memory, runs the region natively, supplies the "
		"results of its system calls, prints the cycles, and compares what it computed "
		"with "
		"the recording. Give it a number to repeat the region.\n"
		"An x86-64 trail must come from `record --state`. Extracting runs the trail's "
		"code, "
		"and a benchmark holds the program's memory. For other ISAs it runs the recorded "
		"command again under qemu-user, with all of its effects.",
	.operands = OPERANDS_TRAIL,
	.options = options,
	.examples =
		(const struct command_example[]){
			{"backtrail extract --auto -o phases",
			 "Weighted benchmarks that stand for the whole run."},
			{"backtrail extract --function parse --invocation 51",
			 "The call that `report` says was slowest."},
			{"backtrail extract --function lookup --group 1000 --clusters",
			 "One of each kind of a thousand calls."},
			{0},
		},
	.run = run_extract,
};
