#include <unistd.h>

#include "cli/history_view.h"
#include "cli/terminal.h"

/* In the order of enum history_view. */
static const char *const views[] = {"insns", "lines", "calls", "events", NULL};

struct listing {
	struct history_printer printer;
	bool begun;
};

static enum history_view chosen_view(const struct arguments *arguments)
{
	for (size_t i = 0; views[i]; i++) {
		if (argument_flag(arguments, views[i]))
			return (enum history_view)i;
	}
	return argument_flag(arguments, "args") ? HISTORY_CALLS : HISTORY_INSTRUCTIONS;
}

static bool wants_values(const struct arguments *arguments)
{
	return argument_flag(arguments, "args") || argument_flag(arguments, "data");
}

/* Put off until there is something to show, so that progress has the terminal until then. */
static void begin(struct listing *listing)
{
	struct history_printer *printer = &listing->printer;
	if (listing->begun)
		return;
	listing->begun = true;
	if (isatty(STDOUT_FILENO))
		terminal_page();
	if (printer->reader->json) {
		json_open_object(&printer->json, NULL);
		json_put_string(&printer->json, "view", views[printer->view]);
		json_open_array(&printer->json, "items");
	}
}

static bool show_item(void *context, const struct history_item *item)
{
	struct listing *listing = context;
	begin(listing);
	if (listing->printer.reader->json)
		history_put_item(&listing->printer, item);
	else
		history_print_item(&listing->printer, item);
	return !ferror(stdout);
}

static void take_damage(void *context, struct trail_error *error)
{
	reader_note_damage(((struct listing *)context)->printer.reader, error);
}

static void finish(struct listing *listing, const struct history_outcome *outcome)
{
	struct history_printer *printer = &listing->printer;
	if (printer->reader->json) {
		begin(listing);
		json_close_array(&printer->json);
		json_put_unsigned(&printer->json, "folded_calls", outcome->folded_calls);
		json_close_object(&printer->json);
	} else if (outcome->folded_calls) {
		print_line(stdout, STYLE_FAINT, "(--all also shows %s call%s inside the C runtime)",
			   format_count(outcome->folded_calls).text,
			   format_plural(outcome->folded_calls));
	}
}

static uint64_t expected_work(const struct reader *reader, enum history_view view)
{
	uint64_t work = reader_selected_length(reader);
	for (size_t i = 0; view == HISTORY_CALLS && i < reader->selection.count; i++)
		work += reader->selection.ranges[i].from - 1;
	for (size_t i = 0; wants_values(reader->arguments) && i < reader->selection.count; i++)
		work += reader->selection.ranges[i].to - 1;
	return work;
}

/* Makes one only if its times will be shown. */
static struct trail_error *make_clock(struct history_printer *printer, struct trail_clock **out)
{
	const struct reader *reader = printer->reader;
	bool asked = argument_flag(reader->arguments, "times");
	if (!(trail_info(reader->trail)->parts & TRAIL_PART_TIME))
		return asked ? error_new(TRAIL_ERROR_ARGUMENT, "%s has no times; leave out --times",
					 trail_info(reader->trail)->path)
			     : NULL;
	if (printer->view == HISTORY_EVENTS)
		return NULL;
	printer->shows_times = asked || trail_has_timing(reader->trail);
	printer->has_clock = printer->shows_times || reader->json || printer->view == HISTORY_CALLS;
	return printer->has_clock ? trail_clock_create(reader->trail, out) : NULL;
}

static bool note_replay(void *context, uint64_t instructions)
{
	(void)context;
	progress_add(instructions);
	return true;
}

/* Makes one only if values are asked for. */
static struct trail_error *make_replay(const struct reader *reader, struct trail_replay **out)
{
	struct trail_replay_options options = {sizeof(options), .progress = note_replay};
	return wants_values(reader->arguments) ? trail_replay_create(reader->trail, &options, out)
					       : NULL;
}

static struct trail_error *read_history(struct reader *reader)
{
	const struct arguments *arguments = reader->arguments;
	enum history_view view = chosen_view(arguments);
	struct listing listing = {
		{
			.reader = reader,
			.out = stdout,
			.view = view,
			.position_width = history_position_width(&reader->selection),
			.names_streams = reader->selection.count > 1 && view != HISTORY_EVENTS,
			.json = {.out = stdout},
		},
		false};
	struct history_query query = {
		.view = view,
		.last = argument_number(arguments, "last", 0),
		.function = argument_text(arguments, "function"),
		.unfolded = argument_flag(arguments, "all"),
		.context = &listing,
		.item = show_item,
		.damage = take_damage,
		.progress = progress_add,
	};
	struct history_sources sources = {reader->trail, reader->symbols, NULL, NULL};
	struct trail_error *error = make_clock(&listing.printer, &query.clock);
	if (!error)
		error = make_replay(reader, &sources.replay);
	if (!error && view == HISTORY_CALLS)
		error = stacks_create(reader->trail, reader->symbols, progress_add,
				      &sources.stacks);
	if (error) {
		trail_replay_destroy(sources.replay);
		trail_clock_destroy(query.clock);
		return error;
	}

	struct history_outcome outcome;
	progress_start("Reading", expected_work(reader, view));
	error = history_list(&sources, &reader->selection, &query, &outcome);
	progress_stop();
	stacks_destroy(sources.stacks);
	trail_replay_destroy(sources.replay);
	trail_clock_destroy(query.clock);
	source_text_release(&listing.printer.sources);
	if (error)
		return error;
	if (query.function && !outcome.function_seen && !listing.begun)
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "no function that ran%s matches '%s'; it may have been inlined. "
				 "'backtrail report --limit 0' lists those that ran",
				 reader->narrowed ? " in the selection" : "", query.function);
	finish(&listing, &outcome);
	return NULL;
}

static int run_history(const struct arguments *arguments)
{
	if (chosen_view(arguments) == HISTORY_EVENTS && argument_text(arguments, "function"))
		return usage_error(arguments->command,
				   "--function does not apply to --events; use --from and --to");
	if (argument_flag(arguments, "args") && chosen_view(arguments) != HISTORY_CALLS)
		return usage_error(arguments->command, "--args applies only to --calls");
	if (argument_flag(arguments, "data") && chosen_view(arguments) != HISTORY_INSTRUCTIONS)
		return usage_error(arguments->command, "--data applies only to --insns");
	return reader_run(arguments, read_history);
}

static const struct command_option options[] = {
	{"insns", .group = 1, .help = "List instructions, in Intel's syntax. This is the default."},
	{"lines", .group = 1, .help = "List source lines."},
	{"calls", .group = 1, .help = "List calls, as an indented tree, with their durations."},
	{"events", .group = 1,
	 .help = "List system calls with their results, signals and mappings, of all streams in "
		 "order of time."},
	{"args",
	 .help = "With --calls, show arguments and results. It replays, so it needs a trail from "
		 "record --state."},
	{"data", .help = "With --insns, show the address and value of each load and store. It "
			 "replays too."},
	{"last", 'n', .kind = OPTION_NUMBER, .value = "N", .minimum = 1,
	 .help = "List only the last N of each stream, or the last N events."},
	{"function", 'f', .kind = OPTION_TEXT, .value = "NAME",
	 .help = "List only this function's instructions or lines, or its calls and all that they "
		 "call. NAME may be a shell pattern."},
	{"all", 'a',
	 .help = "Fold nothing: list what the C runtime and the dynamic linker do inside, and each "
		 "of a loop's calls."},
	{"times", .help = "Show when each line ran, in seconds. Estimates start with ~. This is "
			  "the default for a trail that was recorded with --timing."},
	{0},
};

static const struct command_example examples[] = {
	{"backtrail history --calls --last 20", "The calls that led to the end."},
	{"backtrail history --lines --function parse", "Every line that parse() ran."},
	{"backtrail history --from 1:5000 --to 1:5100", "A hundred instructions."},
	{"backtrail history --calls --args -f parse", "What parse() was given, and gave back."},
	{"backtrail history --events", "What strace would have shown."},
	{0},
};

const struct command command_history = {
	.name = "history",
	.summary = "List the instructions, lines, calls or events that ran",
	.description = "Lists what happened, oldest first, one stream after another. Each line "
		       "starts with its position, which --from and --to accept.",
	.operands = OPERANDS_TRAIL,
	.options = options,
	.examples = examples,
	.run = run_history,
};
