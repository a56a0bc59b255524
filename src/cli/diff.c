#include <sys/param.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "cli/counts_reader.h"
#include "cli/diff_view.h"
#include "cli/terminal.h"

#define PARTINGS_BY_DEFAULT 3
#define PARTINGS_MAX 100000
#define TOP_BY_DEFAULT 20

/* Runs of two builds may share a library, and then seem to part wherever they leave it. `builds`
 * has the earlier runs' files by name and identity, and under no name, the programs. */
static bool warn_of_other_builds(struct pair_map *builds, const struct reader *reader)
{
	bool is_first = !builds->count, is_program = true, is_whole = true;
	for (size_t i = 0; i < trail_module_count(reader->trail); i++) {
		const struct trail_module *file = trail_module_at(reader->trail, i);
		struct module_identity identity = module_identify(reader->trail, file->id);
		if (identity.is_system || identity.is_anonymous)
			continue;
		struct pair any = {is_program ? 0 : code_hash_text(text_base_name(file->path)), 0};
		struct pair build = {any.first, identity.hash};
		is_program = false;
		if (pair_map_get(builds, build))
			continue;
		if (!pair_map_get(builds, any))
			is_whole &= pair_map_add(builds, any, 1);
		else if (!is_first)
			print_warning(
				"%s ran another build of %s than the trails before it, so all of "
				"that file's code will differ",
				reader->path, file->path);
		is_whole &= pair_map_add(builds, build, 1);
	}
	return is_whole;
}

static struct trail_error *add_run(struct shared_code *code, struct pair_map *builds, int side,
				   struct reader *reader, struct code_counts *counts)
{
	struct graph_source source;
	struct trail_error *error = reader_count_code(reader, counts, &source);
	error = error ? error : shared_code_add(code, side, reader->trail, reader->symbols, counts);
	return error || warn_of_other_builds(builds, reader) ? error : error_no_memory();
}

static struct trail_error *open_side(struct comparison *comparison,
				     const struct arguments *arguments, int side)
{
	struct reader *reader = &comparison->readers[side];
	struct diff_run *run = &comparison->runs[side];
	struct trail_error *error =
		reader_start(reader, arguments, arguments->operands[side], false);
	if (error)
		return error;
	*run = (struct diff_run){reader->trail,	   reader->symbols,    NULL,
				 &reader->threads, reader_take_damage, reader};
	error = stacks_create(reader->trail, reader->symbols, NULL, &run->stacks);
	return error ? error
		     : add_run(&comparison->code, &comparison->builds, side, reader,
			       &comparison->counts[side]);
}

static struct trail_error *find_partings(struct comparison *comparison, size_t most)
{
	size_t capacity = 0;
	for (size_t i = 0; i < comparison->pair_count; i++) {
		const struct diff_pair *pair = &comparison->pairs[i];
		if (!pair->ranges[0].stream || !pair->ranges[1].stream) {
			comparison->differs = true;
			continue;
		}
		if (!ARRAY_RESERVE(comparison->partings, capacity,
				   comparison->parting_count + most + 1))
			return error_no_memory();
		size_t count;
		struct trail_error *error = diff_align(
			comparison->runs, &comparison->code, pair,
			comparison->partings + comparison->parting_count, most + 1, &count);
		if (error)
			return error;
		comparison->differs |= count > 0;
		comparison->has_more |= count > most;
		comparison->parting_count += MIN(count, most);
	}
	return NULL;
}

static struct trail_error *compare(struct comparison *comparison, const struct arguments *arguments)
{
	uint64_t most = argument_number(arguments, "max", PARTINGS_BY_DEFAULT);
	struct trail_error *error = open_side(comparison, arguments, 0);
	error = error ? error : open_side(comparison, arguments, 1);
	error = error ? error
		      : diff_pair_threads(comparison->runs, &comparison->pairs,
					  &comparison->pair_count);
	error = error ? error : find_partings(comparison, MIN(most, PARTINGS_MAX));
	for (int i = 0; !error && i < 2; i++)
		error = diff_find_exclusive(&comparison->runs[i], &comparison->code, i,
					    &comparison->counts[i], &comparison->exclusive[i],
					    &comparison->exclusive_count[i]);
	if (error)
		return error;
	for (int i = 0; i < 2; i++) {
		const struct trail_info *info = trail_info(comparison->runs[i].trail);
		if (info->gaps && !comparison->differs)
			print_warning("%s has gaps, and what ran in them was not compared",
				      info->path);
	}
	if (comparison->readers->json)
		return comparison_put(comparison);
	terminal_page();
	return comparison_print(comparison, argument_number(arguments, "top", TOP_BY_DEFAULT));
}

static int run_comparison(const struct arguments *arguments)
{
	struct comparison comparison = {.code.keeps_libraries =
						argument_flag(arguments, "libraries")};
	struct trail_error *error = compare(&comparison, arguments);
	bool damaged = comparison.readers[0].damaged || comparison.readers[1].damaged;
	for (int i = 0; i < 2; i++) {
		free(comparison.exclusive[i]);
		code_counts_release(&comparison.counts[i]);
		stacks_destroy(comparison.runs[i].stacks);
		reader_close(&comparison.readers[i]);
	}
	shared_code_release(&comparison.code);
	pair_map_release(&comparison.builds);
	free(comparison.pairs);
	free(comparison.partings);
	return error ? print_trouble(error) : damaged ? EXIT_TROUBLE : comparison.differs;
}

static int run_ranking(const struct arguments *arguments)
{
	AUTO_SHARED_CODE struct shared_code code = {.keeps_libraries =
							    argument_flag(arguments, "libraries")};
	AUTO_TRAIL_LIST struct trail_list trails = {0};
	struct trail_error *error = trail_list_add(&trails, argument_list(arguments, "pass"));
	size_t passing = trails.count;
	error = error ? error : trail_list_add(&trails, argument_list(arguments, "fail"));
	struct pair_map builds = {0};
	bool damaged = false;
	for (size_t i = 0; !error && i < trails.count; i++) {
		struct reader reader;
		AUTO_CODE_COUNTS struct code_counts counts = {0};
		error = reader_start(&reader, arguments, trails.paths[i], false);
		if (!error)
			error = add_run(&code, &builds, i < passing ? SIDE_PASSING : SIDE_FAILING,
					&reader, &counts);
		damaged |= reader.damaged;
		reader_close(&reader);
	}
	pair_map_release(&builds);
	AUTO_FREE struct diff_suspect *suspects = NULL;
	size_t count = 0;
	uint64_t top = argument_number(arguments, "top", TOP_BY_DEFAULT);
	error = error ? error : diff_rank(&code, &suspects, &count);
	if (!error)
		error = ranking_show(&code, &trails, suspects, MIN(count, top),
				     argument_flag(arguments, "json"));
	return error ? print_trouble(error) : damaged ? EXIT_TROUBLE : count > 0;
}

static bool has_items(const struct arguments *arguments, const char *option)
{
	char *const *items = argument_list(arguments, option);
	return items && *items;
}

static int run_diff(const struct arguments *arguments)
{
	bool passing = has_items(arguments, "pass"), failing = has_items(arguments, "fail");
	if (passing != failing)
		return usage_error(arguments->command, "ranking needs both --pass and --fail");
	if (passing && arguments->operand_count)
		return usage_error(arguments->command,
				   "'%s' is neither passing nor failing; give --pass and --fail a "
				   "folder each, or trails with commas between",
				   arguments->operands[0]);
	if (!passing && arguments->operand_count != 2)
		return usage_error(arguments->command, "name two trails, or use --pass and --fail");
	return passing ? run_ranking(arguments) : run_comparison(arguments);
}

static const struct command_option options[] = {
	{"libraries", .help = "Compare the system's libraries and the kernel too."},
	{"max", 'm', OPTION_NUMBER, "N", .minimum = 1,
	 .help = "Show the first N partings of each thread. The default is 3."},
	{"pass", 0, OPTION_LIST, "TRAILS", .help = "Runs that passed: trails, or folders of them."},
	{"fail", 0, OPTION_LIST, "TRAILS", .help = "Runs that failed, likewise."},
	{"top", 0, OPTION_NUMBER, "N", .minimum = 1,
	 .help = "List N branches, or N functions that only one run executed. The default is 20."},
	{0},
};

const struct command command_diff = {
	.name = "diff",
	.summary = "Show where two runs part, or rank what tells failing runs from passing",
	.description =
		"Shows where two runs of one build of a program first part, with the stack and "
		"the source line on each side, where they meet again, and what only one of "
		"them ran. Load addresses and system libraries are ignored.\n"
		"With --pass and --fail, ranks the branches that best tell those runs apart.\n"
		"Exits with 0 if it finds no difference, 1 if it does, and 2 after trouble.",
	.operands = OPERANDS_TRAIL,
	.counts_operands = true,
	.synopsis = "[OPTION]... (TRAIL TRAIL | --pass TRAILS --fail TRAILS)",
	.options = options,
	.examples =
		(const struct command_example[]){
			{"backtrail diff good.trail bad.trail", "Where did the bad run go astray?"},
			{"backtrail diff --pass passed/ --fail failed/",
			 "Rank the branches over two folders of trails."},
			{0},
		},
	.run = run_diff,
};
