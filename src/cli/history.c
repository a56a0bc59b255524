#include <unistd.h>

#include "analysis/data_walk.h"
#include "base/cleanup.h"
#include "cli/follow.h"
#include "cli/history_view.h"
#include "cli/sample_view.h"
#include "cli/terminal.h"
#include "trail/threads.h"

/* In the order of enum history_view. */
static const char *const views[] = {"insns", "lines", "calls", "events", NULL};

struct listing {
	struct history_printer printer;
	struct history_query query;
	struct history_outcome outcome;
	struct follow_echoes echoes;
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
	struct history_printer *printer = &listing->printer;
	if (printer->reader->follows && item->event &&
	    follow_is_echo(&listing->echoes, item->position))
		return true;
	begin(listing);
	if (printer->reader->json)
		history_put_item(printer, item);
	else
		history_print_item(printer, item);
	if (printer->reader->follows)
		printer->json.needs_comma = false;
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
	/* Logged accesses are events, which are shown anyway. */
	if (argument_flag(reader->arguments, "data") &&
	    !(trail_info(reader->trail)->parts & TRAIL_PART_STATE) && data_is_logged(reader->trail))
		return NULL;
	return wants_values(reader->arguments) ? trail_replay_create(reader->trail, &options, out)
					       : NULL;
}

/* Call stacks are a thread's, and so is an order of time. */
static struct trail_error *choose_ranges(const struct listing *listing, const struct selection *own,
					 const struct selection *threads, struct selection *out)
{
	const struct reader *reader = listing->printer.reader;
	if (argument_flag(reader->arguments, "merge"))
		return trail_has_cpus(reader->trail)
			       ? selection_by_time(reader->trail, threads, out)
			       : error_new(TRAIL_ERROR_UNSUPPORTED,
					   "%s does not say when its threads took turns; --merge "
					   "needs a trace of CPUs",
					   reader->path);
	return selection_copy(listing->printer.view == HISTORY_CALLS ? threads : own, out);
}

static struct trail_error *list(struct listing *listing, const struct selection *ranges,
				struct stacks *stacks)
{
	struct history_printer *printer = &listing->printer;
	struct reader *reader = printer->reader;
	struct history_query *query = &listing->query;
	bool of_cpus = ranges->count && trail_has_cpus(reader->trail) &&
		       !trail_is_thread_view(reader->trail, ranges->ranges->stream);
	query->shows_switches = of_cpus;
	printer->position_width = history_position_width(&reader->selection);
	printer->names_streams =
		printer->view != HISTORY_EVENTS &&
		selection_stream_count(of_cpus ? &reader->selection : &reader->threads) > 1;
	if (!of_cpus && trail_has_cpus(reader->trail))
		printer->position_width = history_cpu_position_width(reader->trail);

	struct history_sources sources = {reader->trail, reader->symbols, stacks, NULL};
	struct history_outcome outcome = {0};
	struct trail_error *error = make_clock(printer, &query->clock);
	if (!error)
		error = make_replay(reader, &sources.replay);
	if (!error)
		error = history_list(&sources, ranges, query, &outcome);
	listing->outcome.folded_calls += outcome.folded_calls;
	listing->outcome.function_seen |= outcome.function_seen;
	trail_replay_destroy(sources.replay);
	trail_clock_destroy(TAKE(query->clock));
	return error;
}

static struct trail_error *list_all(struct listing *listing)
{
	struct reader *reader = listing->printer.reader;
	AUTO_SELECTION struct selection ranges = {0};
	struct stacks *stacks = NULL;
	struct trail_error *error =
		choose_ranges(listing, &reader->selection, &reader->threads, &ranges);
	if (!error && listing->query.view == HISTORY_CALLS)
		error = stacks_create(reader->trail, reader->symbols, progress_add, &stacks);
	if (error)
		return error;
	listing->query.progress = progress_add;
	progress_start("Reading", expected_work(reader, listing->query.view));
	error = list(listing, &ranges, stacks);
	progress_stop();
	stacks_destroy(stacks);
	return error;
}

static struct trail_error *list_growth(void *context, struct growth *growth)
{
	struct listing *listing = context;
	if (growth->has_new_symbols) {
		source_text_release(&listing->printer.sources);
		listing->printer.sources = (struct source_text){0};
	}
	AUTO_SELECTION struct selection ranges = {0};
	struct trail_error *error =
		choose_ranges(listing, &growth->fresh, &growth->fresh_threads, &ranges);
	listing->query.continues = !growth->is_first;
	listing->query.last = growth->is_first ? listing->query.last : 0;
	follow_echoes_rewind(&listing->echoes);
	return error ? error : list(listing, &ranges, growth->stacks);
}

static struct trail_error *read_history(struct reader *reader)
{
	const struct arguments *arguments = reader->arguments;
	enum history_view view = chosen_view(arguments);
	bool is_chosen = view != HISTORY_INSTRUCTIONS || argument_flag(arguments, "insns");
	if (argument_flag(arguments, "samples") ||
	    (!is_chosen && !(trail_info(reader->trail)->parts & TRAIL_PART_FLOW)))
		return history_read_samples(reader);
	struct trail_error *error = view == HISTORY_EVENTS ? NULL : reader_require_flow(reader);
	if (error)
		return error;

	struct listing listing = {
		.printer = {.reader = reader,
			    .out = stdout,
			    .view = view,
			    .json = {.out = stdout, .is_one_line = reader->follows}},
		.query = {.view = view,
			  .last = argument_number(arguments, "last", 0),
			  .function = argument_text(arguments, "function"),
			  .unfolded = argument_flag(arguments, "all"),
			  .context = &listing,
			  .item = show_item,
			  .damage = take_damage},
		.begun = reader->follows,
	};
	if (!reader->follows)
		error = list_all(&listing);
	else if (view == HISTORY_EVENTS)
		error = follow_run_events(reader, list_growth, &listing);
	else
		error = follow_run(reader, list_growth, &listing);
	source_text_release(&listing.printer.sources);
	follow_echoes_release(&listing.echoes);
	if (error)
		return error;
	if (listing.query.function && !listing.outcome.function_seen && !listing.begun)
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "no function that ran%s matches '%s'; it may have been inlined. "
				 "'backtrail report --limit 0' lists those that ran",
				 reader->narrowed ? " in the selection" : "",
				 listing.query.function);
	if (!reader->follows || !reader->json)
		finish(&listing, &listing.outcome);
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
	if (argument_flag(arguments, "merge") &&
	    (argument_flag(arguments, "last") || chosen_view(arguments) > HISTORY_LINES))
		return usage_error(arguments->command,
				   "--merge applies only to --insns and --lines, without --last");
	if (!argument_flag(arguments, "follow"))
		return reader_run(arguments, read_history);
	if (wants_values(arguments))
		return usage_error(
			arguments->command,
			"--args and --data replay a finished trail, so they can't --follow");
	return reader_run_following(arguments, read_history);
}

static const struct command_option options[] = {
	{"insns", .group = 1, .help = "List instructions, in Intel's syntax. This is the default."},
	{"lines", .group = 1, .help = "List source lines."},
	{"calls", .group = 1, .help = "List calls, as an indented tree, with their durations."},
	{"events", .group = 1,
	 .help = "List system calls with their results, signals and mappings, of all streams in "
		 "order of time."},
	{"samples", .group = 1,
	 .help = "List samples, with their callers and branch records. This is the default for a "
		 "trail that has nothing else."},
	{"merge",
	 .help = "In a trace of CPUs, list each turn that a thread had, in order of time."},
	FOLLOW_OPTION,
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
	{"backtrail history --follow --calls live.trail", "Calls, as they are recorded."},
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
