#include "cli/report_view.h"
#include "cli/terminal.h"

#define TEXT_ROWS_DEFAULT 40

const struct report_percentile report_percentiles[] = {
	{"p50", 500}, {"p90", 900}, {"p99", 990}, {"p99.9", 999}, {0},
};

/* In the order of enum profile_grouping and enum profile_order. */
static const char *const groupings[] = {"function", "line", "module", NULL};
static const char *const orders[] = {"self",	  "total",	"calls",	"slowest", "name",
				     "self-time", "total-time", "slowest-time", "off-cpu", NULL};

static void note_damage(void *reader, struct trail_error *error)
{
	reader_note_damage(reader, error);
}

static struct trail_error *make_profile(struct reader *reader,
					const struct profile_request *request, struct profile *out)
{
	struct stacks *stacks;
	struct trail_error *err =
		stacks_create(reader->trail, reader->symbols, progress_add, &stacks);
	if (err)
		return err;

	uint64_t work = 0;
	for (size_t i = 0; i < reader->selection.count; i++)
		work += reader->selection.ranges[i].to - 1;
	progress_start("Counting", work);
	err = profile_make(stacks, request, out);
	progress_stop();
	stacks_destroy(stacks);
	return err;
}

static void warn_of_limits(const struct reader *reader, const struct profile *profile)
{
	uint64_t gaps = 0;
	bool filtered = false;
	for (size_t i = 0; i < reader->selection.count; i++) {
		const struct trail_stream *stream =
			trail_stream_find(reader->trail, reader->selection.ranges[i].stream);
		gaps += stream->gaps - stream->passages;
		filtered |= stream->passages != 0;
	}
	if (filtered && !reader->json)
		print_notice("some modules were left out, so totals lack their instructions");
	if (gaps)
		print_warning("these streams have %s gap%s; calls and totals stop at each one",
			      format_count(gaps).text, gaps == 1 ? "" : "s");
	if (profile->truncated)
		print_warning("a stack grew past %s frames; its outer functions' totals stop there",
			      format_count(STACK_DEPTH_MAX).text);
}

static struct trail_error *read_report(struct reader *reader)
{
	const struct arguments *arguments = reader->arguments;
	struct profile_request request = {
		.selection = &reader->selection,
		.grouping = argument_choice(arguments, "by", PROFILE_BY_FUNCTION),
		.pattern = argument_text(arguments, "function"),
		.damage = note_damage,
		.context = reader,
	};
	struct report report = {
		.reader = reader,
		.grouping = request.grouping,
		.distributions = request.pattern && request.grouping == PROFILE_BY_FUNCTION,
		.has_times = trail_info(reader->trail)->parts & TRAIL_PART_TIME &&
			     request.grouping != PROFILE_BY_LINE,
	};
	report.timed = report.has_times && trail_has_timing(reader->trail);
	enum profile_order order = argument_choice(arguments, "sort", PROFILE_SORT_SELF);
	if (order == PROFILE_SORT_OFF_CPU && !report.timed)
		return error_new(
			TRAIL_ERROR_ARGUMENT,
			"%s does not say when threads were off the CPU; record with --timing",
			trail_info(reader->trail)->path);
	if (order >= PROFILE_SORT_SELF_TIME && !report.has_times)
		return error_new(TRAIL_ERROR_ARGUMENT, "%s has no times; sort by instructions",
				 trail_info(reader->trail)->path);
	struct trail_error *err = make_profile(reader, &request, &report.profile);
	if (err)
		return err;
	if (request.pattern && report.profile.count == 0) {
		profile_release(&report.profile);
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "no function that ran%s matches '%s'; it may have been inlined. "
				 "'backtrail report --limit 0' lists those that ran",
				 reader->narrowed ? " in the selection" : "", request.pattern);
	}

	warn_of_limits(reader, &report.profile);
	profile_sort(&report.profile, order);
	uint64_t limit = argument_number(arguments, "limit", reader->json ? 0 : TEXT_ROWS_DEFAULT);
	report.shown = limit && limit < report.profile.count ? limit : report.profile.count;
	if (reader->json)
		report_print_json(&report);
	else
		report_print_text(&report);
	profile_release(&report.profile);
	return NULL;
}

static int run_report(const struct arguments *arguments)
{
	enum profile_order order = argument_choice(arguments, "sort", PROFILE_SORT_SELF);
	enum profile_grouping grouping = argument_choice(arguments, "by", PROFILE_BY_FUNCTION);
	if ((order == PROFILE_SORT_SLOWEST || order == PROFILE_SORT_SLOWEST_TIME) &&
	    grouping != PROFILE_BY_FUNCTION)
		return usage_error(arguments->command,
				   "only functions have invocations, so --sort %s needs "
				   "--by function",
				   orders[order]);
	if (order >= PROFILE_SORT_SELF_TIME && grouping == PROFILE_BY_LINE)
		return usage_error(
			arguments->command,
			"lines are not timed, so --sort %s needs --by function or --by module",
			orders[order]);
	return reader_run(arguments, read_report);
}

static const struct command_option options[] = {
	{.name = "by",
	 .kind = OPTION_CHOICE,
	 .value = "UNIT",
	 .choices = groupings,
	 .help = "What each row counts. The default is function."},
	{.name = "function",
	 .letter = 'f',
	 .kind = OPTION_TEXT,
	 .value = "NAME",
	 .help = "Show how this function's invocations differ, and where the slowest is. With --by "
		 "line, show only its lines. NAME may be a shell pattern."},
	{.name = "sort",
	 .kind = OPTION_CHOICE,
	 .value = "KEY",
	 .choices = orders,
	 .help = "What orders the rows. The default is self."},
	{.name = "limit",
	 .letter = 'n',
	 .kind = OPTION_NUMBER,
	 .value = "N",
	 .help = "Show at most N rows, or all if N is 0. The default is 40, or all with --json."},
	{0},
};

static const struct command_example examples[] = {
	{"backtrail report", "The functions that ran the most instructions."},
	{"backtrail report --function handle_request", "Find the one slow request."},
	{"backtrail report --sort off-cpu", "Where a program recorded with --timing waited."},
	{"backtrail report --by line --function parse", "The costly lines of one function."},
	{"backtrail report --from 1:5000 --to 1:9000 --sort total", "What one stretch spent."},
	{0},
};

const struct command command_report = {
	.name = "report",
	.summary = "Count calls, instructions and time by function, line or module",
	.description =
		"Counts every instruction; nothing is sampled. Self is the instructions in the "
		"function itself. Total adds those in all that it called, with recursion counted "
		"once. Slowest is the total of its longest invocation.\n"
		"Times are measured where the trail was recorded with --timing. The others are "
		"estimates, and start with ~.\n"
		"Threads and processes that ran the same file share a row.",
	.operands = OPERANDS_TRAIL,
	.options = options,
	.examples = examples,
	.run = run_report,
};
