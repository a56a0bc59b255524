#include <inttypes.h>

#include "base/cleanup.h"
#include "cli/follow.h"
#include "cli/match_files.h"
#include "cli/match_view.h"
#include "cli/reader_list.h"
#include "cli/terminal.h"

/* Through one trail, with either a matcher or a finder. */
struct search {
	struct reader reader;
	struct match_view view;
	struct follow_echoes echoes;
	struct acts *acts;
	struct matcher *matcher;
	struct feature_finder *finder;
	const struct normal_model *model;
	struct match_score score;
	uint64_t found;
	uint64_t most;
	bool has_enough;
	struct trail_error *error; /* from showing something */
};

static bool take_match(void *context, const struct rule_match *match)
{
	struct search *search = context;
	search->error = match_view_match(&search->view, match);
	search->has_enough = ++search->found >= search->most || search->view.is_quiet;
	return !search->error && !search->has_enough;
}

static bool take_feature(void *context, const struct feature *feature)
{
	struct search *search = context;
	struct match_score *score = &search->score;
	score->seen[feature->kind]++;
	if (pair_map_get(&search->model->features, feature->key))
		return true;
	score->fresh[feature->kind]++;
	if (score->total++ < search->most)
		search->error = match_view_feature(&search->view, feature);
	search->found = score->total > score->tolerance;
	search->has_enough = search->found && search->view.is_quiet;
	return !search->error && !search->has_enough;
}

static void take_damage(void *context, struct trail_error *error)
{
	reader_note_damage(&((struct search *)context)->reader, error);
}

static bool is_echo(void *context, struct trail_position event)
{
	return follow_is_echo(&((struct search *)context)->echoes, event);
}

static struct trail_error *walk(struct search *search, struct stacks *stacks,
				const struct selection *threads)
{
	const struct reader *reader = &search->reader;
	struct act_source source = {reader->trail,
				    reader->symbols,
				    stacks,
				    threads,
				    search,
				    take_damage,
				    reader->follows ? is_echo : NULL,
				    reader->follows ? NULL : progress_add};
	struct trail_error *error =
		search->matcher ? matcher_walk(search->matcher, search->acts, &source)
				: feature_finder_walk(search->finder, search->acts, &source);
	match_view_let_go(&search->view);
	return error ? error : TAKE(search->error);
}

static struct trail_error *take_growth(void *context, struct growth *growth)
{
	struct search *search = context;
	follow_echoes_rewind(&search->echoes);
	struct trail_error *error = walk(search, growth->stacks, &growth->fresh_threads);
	growth->is_last |= search->has_enough;
	return error;
}

static struct trail_error *search_trail(struct search *search)
{
	struct reader *reader = &search->reader;
	struct trail_error *error = acts_create(&search->acts);
	if (error || reader->follows)
		return error ? error : follow_run(reader, take_growth, search);
	struct stacks *stacks = NULL;
	error = stacks_create(reader->trail, reader->symbols, NULL, &stacks);
	progress_start("Reading", reader_selected_length(reader));
	error = error ? error : walk(search, stacks, &reader->threads);
	progress_stop();
	stacks_destroy(stacks);
	return error;
}

static void search_release(struct search *search)
{
	trail_error_destroy(search->error);
	acts_destroy(search->acts);
	matcher_destroy(search->matcher);
	feature_finder_destroy(search->finder);
	follow_echoes_release(&search->echoes);
	reader_close(&search->reader);
}

/* Finding nothing must not pass for there being nothing. */
static void warn_of_blind_spots(const struct search *search, const struct rules *rules)
{
	const struct trail_info *info = trail_info(search->reader.trail);
	if (search->has_enough)
		return;
	if ((rules->kinds >> ACT_RUN & 1) && !acts_know_mappings(search->acts))
		print_warning("%s does not say what was mapped, so none of its code counts as "
			      "anonymous",
			      info->path);
	if (info->gaps)
		print_warning("%s has %s gap%s, and what ran there was not searched", info->path,
			      format_count(info->gaps).text, format_plural(info->gaps));
	const struct match_score *score = &search->score;
	if (score->seen[FEATURE_MODULE] &&
	    score->fresh[FEATURE_MODULE] == score->seen[FEATURE_MODULE])
		print_warning("the model knows none of the files that %s ran; if the program was "
			      "rebuilt, learn it again",
			      info->path);
}

static struct trail_error *prepare(struct search *search, const struct rules *rules)
{
	const struct arguments *arguments = search->reader.arguments;
	search->most = argument_number(arguments, "max", UINT64_MAX);
	search->view.reader = &search->reader;
	search->view.is_quiet = argument_flag(arguments, "quiet");
	search->view.shows_stacks = argument_flag(arguments, "stack");
	if (rules->rule_count)
		return matcher_create(rules, take_match, search, &search->matcher);
	uint64_t learned = 0;
	struct trail_error *error = model_tolerance(search->model, &learned);
	search->score.tolerance = argument_number(arguments, "tolerance", learned);
	return error ? error
		     : feature_finder_create(search->model->keeps_libraries, take_feature, search,
					     &search->finder);
}

static int match_trail(const struct arguments *arguments, const struct trail_list *trails,
		       size_t index, const struct rules *rules, const struct normal_model *model)
{
	struct search search = {.model = model, .view.names_trail = trails->count > 1};
	struct trail_error *error = reader_start(&search.reader, arguments, trails->paths[index],
						 argument_flag(arguments, "follow"));
	if (!error && !(error = prepare(&search, rules))) {
		match_view_start(&search.view, search.matcher ? "matches" : "new");
		error = search_trail(&search);
		match_view_finish(&search.view, search.matcher || error ? NULL : &search.score);
	}
	if (!error)
		warn_of_blind_spots(&search, rules);
	int status = error		     ? print_trouble(error)
		     : search.reader.damaged ? EXIT_TROUBLE
					     : !search.found;
	search_release(&search);
	return status;
}

static int match_all(const struct arguments *arguments, const struct trail_list *trails)
{
	AUTO_RULES struct rules rules = {0};
	AUTO_MODEL struct normal_model model = {0};
	struct trail_error *error = match_load(arguments->operands[0], &rules, &model);
	if (error)
		return print_trouble(error);
	if (rules.rule_count && argument_text(arguments, "tolerance"))
		return usage_error(arguments->command, "--tolerance is for a model, not for rules");
	bool has_found = false, has_trouble = false;
	for (size_t i = 0; i < trails->count; i++) {
		int status = match_trail(arguments, trails, i, &rules, &model);
		has_found |= status == EXIT_SUCCESS;
		has_trouble |= status == EXIT_TROUBLE;
		if (has_found && argument_flag(arguments, "quiet"))
			return EXIT_SUCCESS;
	}
	return has_trouble ? EXIT_TROUBLE : !has_found;
}

static struct trail_error *learn_trail(const struct arguments *arguments, const char *path,
				       struct normal_model *model)
{
	struct search search = {0};
	struct trail_error *error =
		reader_start(&search.reader, arguments, path, argument_flag(arguments, "follow"));
	if (!error)
		error = feature_finder_create(model->keeps_libraries, NULL, NULL, &search.finder);
	error = error ? error : search_trail(&search);
	if (!error && search.reader.damaged)
		error = error_new(TRAIL_ERROR_CORRUPT, "%s is damaged, so nothing was learned",
				  path);
	if (!error && !feature_finder_keys(search.finder)->count)
		error = error_new(TRAIL_ERROR_RANGE,
				  "%s ran nothing outside system libraries; try --libraries", path);
	error = error ? error : model_learn(model, feature_finder_keys(search.finder));
	search_release(&search);
	return error;
}

static void show_model(const struct arguments *arguments, const struct normal_model *model,
		       uint64_t tolerance)
{
	struct json_writer json = {.out = stdout};
	if (argument_flag(arguments, "json")) {
		json_open_object(&json, NULL);
		json_put_unsigned(&json, "runs", model->runs);
		json_put_unsigned(&json, "features", model->features.count);
		json_put_unsigned(&json, "tolerance", tolerance);
		json_close_object(&json);
	} else if (!argument_flag(arguments, "quiet")) {
		print_line(stdout, STYLE_PLAIN,
			   "%s holds %s edges and sequences from %" PRIu32
			   " run%s. Its tolerance is %s.",
			   arguments->operands[0], format_count(model->features.count).text,
			   model->runs, format_plural(model->runs), format_count(tolerance).text);
	}
}

static int learn_all(const struct arguments *arguments, const struct trail_list *trails)
{
	const char *path = arguments->operands[0];
	bool libraries = argument_flag(arguments, "libraries");
	AUTO_MODEL struct normal_model model = {.keeps_libraries = libraries};
	struct trail_error *error = match_load_to_learn(path, &model);
	if (!error && libraries && !model.keeps_libraries)
		error = error_new(TRAIL_ERROR_ARGUMENT,
				  "%s was learned without --libraries; name a new model", path);
	for (size_t i = 0; !error && i < trails->count; i++)
		error = learn_trail(arguments, trails->paths[i], &model);
	uint64_t tolerance = 0;
	error = error ? error : model_tolerance(&model, &tolerance);
	error = error ? error : match_save(path, &model);
	if (error)
		return print_trouble(error);
	show_model(arguments, &model, tolerance);
	return EXIT_SUCCESS;
}

static int run_match(const struct arguments *arguments)
{
	bool learns = argument_flag(arguments, "learn");
	if (!arguments->operand_count)
		return usage_error(arguments->command, "%s is missing", learns ? "MODEL" : "RULES");
	if (!learns && argument_flag(arguments, "libraries"))
		return usage_error(arguments->command, "--libraries is only for --learn");
	AUTO_TRAIL_LIST struct trail_list trails = {0};
	AUTO_FREE char *newest = NULL;
	struct trail_error *error = arguments->operands[1] ? NULL : reader_find_newest(&newest);
	if (!error)
		error = trail_list_add(&trails,
				       newest ? (char *[]){newest, NULL} : arguments->operands + 1);
	if (error)
		return print_trouble(error);
	if (argument_flag(arguments, "follow") &&
	    (trails.count > 1 || argument_text(arguments, "to")))
		return usage_error(arguments->command, "--follow takes one trail, and no --to");
	return learns ? learn_all(arguments, &trails) : match_all(arguments, &trails);
}

static const struct command_option options[] = {
	{"learn", .group = 1, .help = "Add the trails, as normal runs, to MODEL, or make it."},
	{"libraries", .help = "With --learn, model the system's libraries and the kernel too."},
	{"tolerance", 0, OPTION_NUMBER, "N", .group = 1,
	 .help = "Call a run unusual if more than N of its edges and sequences are new. The "
		 "default "
		 "is the most that any one of the model's own runs added."},
	{"max", 'm', OPTION_NUMBER, "N", .minimum = 1,
	 .help = "Stop after N matches in a trail. With a model, list N new places."},
	{"quiet", 'q', .help = "Print nothing, and stop as soon as the exit status is known."},
	{"stack", .help = "Show the call stack at each."},
	FOLLOW_OPTION,
	{0},
};

const struct command command_match = {
	.name = "match",
	.summary = "Find behaviour by rules, or by what differs from normal runs",
	.description =
		"RULES is a file of rules over calls, system calls and control transfers; or one "
		"of "
		"the shipped rules stray-return, return-chain, written-code and writable-code; or "
		"'all' for those four.\n"
		"A MODEL holds the edges and call sequences of normal runs. Given one, it scores "
		"each trail, and lists the positions that are new.\n"
		"A folder stands for the trails in it. Exits as grep does: with 0 for a match or "
		"an "
		"unusual run, 1 for none, and 2 after trouble.",
	.operands = OPERANDS_TRAIL,
	.counts_operands = true,
	.synopsis = "[OPTION]... (RULES | [--learn] MODEL) [TRAIL]...",
	.options = options,
	.examples =
		(const struct command_example[]){
			{"backtrail match all", "Try the shipped rules on the newest trail."},
			{"backtrail match --follow my.rules server.trail",
			 "Watch a program while it is recorded."},
			{"backtrail match --learn server.model normal/",
			 "Learn from a folder of runs."},
			{"backtrail match server.model today.trail", "Score another run."},
			{0},
		},
	.run = run_match,
};
