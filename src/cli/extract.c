#include <errno.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "cli/extract_view.h"
#include "cli/reader.h"
#include "cli/terminal.h"
#include "extract/k_means.h"
#include "record/when.h"

enum {
	KIND_OF_REGION = 1,
	WAY_OF_PICKING,
	DESTINATION,
};

static struct trail_error *parse_address(const char *text, uint64_t *out)
{
	char *end = NULL;
	*out = text && strncmp(text, "0x", 2) == 0 ? strtoull(text, &end, 16) : 0;
	return *out && !*end
		       ? NULL
		       : error_new(TRAIL_ERROR_ARGUMENT, "'%s' is not an address, such as 0x401130",
				   text ? text : "");
}

static struct trail_error *parse_window(const char *text, struct region_rule *rule)
{
	static const char units[] = "kMG";
	if (parse_duration(text, true, &rule->nanoseconds))
		return NULL;
	char *end;
	double count = *text >= '0' && *text <= '9' ? strtod(text, &end) : 0;
	const char *unit = count >= 1 && *end && !end[1] ? strchr(units, *end) : NULL;
	for (const char *each = units; unit && each <= unit; each++)
		count *= 1000;
	if (count < 1 || count > 1e18 || (*end && !unit))
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "'%s' is neither instructions (5000, 10M) nor a time (2ms)", text);
	rule->instructions = (uint64_t)count;
	return NULL;
}

static struct trail_error *parse_rule(const struct arguments *arguments, struct region_rule *rule)
{
	const char *window = argument_text(arguments, "window");
	const char *at = argument_text(arguments, "at");
	char *const *between = argument_list(arguments, "between");
	*rule = (struct region_rule){
		.kind = at ? REGION_WINDOW_AT : REGION_WINDOW,
		.function = argument_text(arguments, "function"),
		.depth = argument_number(arguments, "depth", 1),
		.only_invocation = argument_number(arguments, "invocation", 0),
		.group = argument_number(arguments, "group", 1),
		.splits_at_calls = argument_flag(arguments, "split"),
	};
	if ((rule->function || *between) && window)
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "--window goes alone, or with --at or --auto");
	if (rule->only_invocation && rule->group > 1)
		return error_new(TRAIL_ERROR_ARGUMENT, "--invocation takes one alone; for groups, "
						       "use --first, --every or --random");
	if (rule->function || *between)
		rule->kind = rule->function ? REGION_FUNCTION : REGION_BETWEEN;
	if (*between && (!between[1] || between[2]))
		return error_new(TRAIL_ERROR_ARGUMENT, "--between takes two addresses: BEGIN,END");
	if (!rule->function && !*between && !window && !argument_flag(arguments, "auto"))
		return error_new(
			TRAIL_ERROR_ARGUMENT,
			at ? "--at needs the length of its --window"
			   : "say what to extract: --auto, --function, --between or --window");
	struct trail_error *err = window ? parse_window(window, rule) : NULL;
	if (!err && (at || *between))
		err = parse_address(at ? at : between[0], &rule->begin);
	return err || !*between ? err : parse_address(between[1], &rule->end);
}

static void parse_picking(const struct arguments *arguments, struct extraction_request *request)
{
	static const char *const names[] = {
		[PICK_FIRST] = "first", [PICK_EVERY] = "every", [PICK_RANDOM] = "random"};
	bool takes_one = request->folder && !request->clusters && !argument_flag(arguments, "all");
	request->pick = takes_one ? PICK_FIRST : PICK_ALL;
	request->pick_number = 1;
	for (size_t kind = PICK_FIRST; kind < ARRAY_LENGTH(names); kind++) {
		if (argument_text(arguments, names[kind])) {
			request->pick = (enum pick_kind)kind;
			request->pick_number = argument_number(arguments, names[kind], 1);
		}
	}
}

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
		.seed = argument_number(arguments, "seed", 1),
		.finds_phases = argument_flag(arguments, "auto"),
		.clusters_exactly = clusters && *clusters,
		.coverage = (double)coverage / 100,
		.checks = !argument_flag(arguments, "no-check"),
		.progress = progress_add,
		.refused = print_refusal,
	};
	request->clusters = clusters || request->finds_phases ? most : 0;
	if (!argument_flag(arguments, "list"))
		request->folder = folder ? folder : "benchmarks";
	parse_picking(arguments, request);
	return parse_rule(arguments, &request->rule);
}

static struct trail_error *write_manifest(const char *folder, const struct extraction *result)
{
	AUTO_FREE char *path = NULL;
	if (asprintf(&path, "%s/manifest.json", folder) < 0)
		return error_no_memory();
	FILE *file = fopen(path, "we");
	if (file)
		extraction_put_json(file, result, false);
	return file && fclose(file) == 0 ? NULL : error_system(errno, "can't write %s", path);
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
		error = write_manifest(request.folder, &result);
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
	{"function", 'f', OPTION_TEXT, "NAME", .group = KIND_OF_REGION,
	 .help = "A region is an invocation of this function, from its entry to its return."},
	{"between", 0, OPTION_LIST, "BEGIN,END", .group = KIND_OF_REGION,
	 .help = "A region runs from the first address up to the second."},
	{"at", 0, OPTION_TEXT, "ADDRESS", .group = KIND_OF_REGION,
	 .help = "A window opens when this address runs."},
	{"window", 0, OPTION_TEXT, "LENGTH",
	 .help = "A region is so many instructions (10M), or so much of the recording's time "
		 "(2ms)."},
	{"depth", 0, OPTION_NUMBER, "N", .minimum = 1,
	 .help = "Of nested invocations, take those N deep. The default is 1, the outermost."},
	{"group", 0, OPTION_NUMBER, "N", .minimum = 1,
	 .help = "Make one region of N invocations in a row."},
	{"split", .help = "Split regions at their system calls."},
	{"invocation", 0, OPTION_NUMBER, "N", .minimum = 1, .group = WAY_OF_PICKING,
	 .help = "Take this one, as `report` numbers them. The default is the first."},
	{"first", 0, OPTION_NUMBER, "N", .minimum = 1, .group = WAY_OF_PICKING,
	 .help = "Take the first N."},
	{"every", 0, OPTION_NUMBER, "N", .minimum = 1, .group = WAY_OF_PICKING,
	 .help = "Take every Nth."},
	{"random", 0, OPTION_NUMBER, "N", .minimum = 1, .group = WAY_OF_PICKING,
	 .help = "Take N at random."},
	{"all", .group = WAY_OF_PICKING, .help = "Take them all."},
	{"seed", 0, OPTION_NUMBER, "N",
	 .help = "For --random and for clustering. The default is 1."},
	{"clusters", 0, OPTION_TEXT, "N", .is_optional = true,
	 .help = "Cluster the regions by their blocks, pages and length, and take one of each "
		 "kind, "
		 "with a weight. Without N, find how many kinds there are, up to 30."},
	{"coverage", 0, OPTION_NUMBER, "PERCENT", .minimum = 1,
	 .help = "Leave out the lightest clusters, once the others stand for this share."},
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
		"and a benchmark holds the program's memory.",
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
