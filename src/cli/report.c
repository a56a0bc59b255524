#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "cli/report_view.h"
#include "cli/sample_view.h"
#include "cli/terminal.h"

#define TEXT_ROWS_DEFAULT 40
#define FRAME_LINES 6 /* above and below the rows */
#define REDRAW_MILLISECONDS 50

const struct report_percentile report_percentiles[] = {
	{"p50", 500}, {"p90", 900}, {"p99", 990}, {"p99.9", 999}, {0},
};

/* In the order of enum profile_grouping and enum profile_order. */
const char *const report_groupings[] = {"function", "line", "module", "branch", NULL};
static const char *const orders[] = {"self",	  "total",	"calls",	"slowest", "name",
				     "self-time", "total-time", "slowest-time", "off-cpu", NULL};

struct reporter {
	struct report report;
	struct profile_request request;
	enum profile_order order;
	struct report_pace pace;
};

size_t report_rows_shown(const struct reader *reader, size_t count)
{
	uint64_t usual = reader->json ? 0 : TEXT_ROWS_DEFAULT;
	struct winsize window;
	if (usual && reader->follows && ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0 &&
	    window.ws_row > FRAME_LINES)
		usual = (uint64_t)window.ws_row - FRAME_LINES;
	uint64_t limit = argument_number(reader->arguments, "limit", usual);
	return limit && limit < count ? limit : count;
}

bool report_is_due(struct report_pace *pace, struct growth *growth, bool changed)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	uint64_t milliseconds = (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
	pace->is_stale |= changed;
	if (!growth->is_last &&
	    (!pace->is_stale || milliseconds - pace->printed_at < REDRAW_MILLISECONDS)) {
		growth->wants_another = pace->is_stale;
		return false;
	}
	if (!growth->reader->json)
		fputs(isatty(STDOUT_FILENO) ? "\033[H\033[J"
		      : pace->has_printed   ? "\n"
					    : "",
		      stdout);
	*pace = (struct report_pace){milliseconds, .has_printed = true};
	return true;
}

static struct trail_error *make_profile(struct reporter *reporter)
{
	const struct reader *reader = reporter->report.reader;
	struct stacks *stacks;
	struct trail_error *err =
		stacks_create(reader->trail, reader->symbols, progress_add, &stacks);
	if (err)
		return err;

	const struct selection *threads = reporter->request.selection = &reader->threads;
	uint64_t work = 0;
	for (size_t i = 0; i < threads->count; i++)
		if (i + 1 == threads->count ||
		    threads->ranges[i + 1].stream != threads->ranges[i].stream)
			work += threads->ranges[i].to - 1;
	progress_start("Counting", work);
	err = profile_make(stacks, &reporter->request, &reporter->report.profile);
	progress_stop();
	stacks_destroy(stacks);
	return err;
}

static void warn_of_limits(const struct reader *reader, const struct profile *profile)
{
	uint64_t gaps = 0;
	bool filtered = false;
	for (size_t i = 0; i < reader->selection.count; i++) {
		const struct selection_range *range = &reader->selection.ranges[i];
		const struct trail_stream *stream = trail_stream_find(reader->trail, range->stream);
		if (i == 0 || range[-1].stream != range->stream)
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

static void print_report(struct reporter *reporter)
{
	struct report *report = &reporter->report;
	report->timed = report->has_times && trail_has_timing(report->reader->trail);
	profile_sort(&report->profile, reporter->order);
	report->shown = report_rows_shown(report->reader, report->profile.count);
	if (report->reader->json)
		report_print_json(report);
	else
		report_print_text(report);
}

static struct trail_error *report_all(struct reporter *reporter)
{
	struct report *report = &reporter->report;
	const struct reader *reader = report->reader;
	const char *pattern = reporter->request.pattern;
	if (reporter->order == PROFILE_SORT_OFF_CPU &&
	    !(report->has_times && trail_has_timing(reader->trail)))
		return error_new(
			TRAIL_ERROR_ARGUMENT,
			"%s does not say when threads were off the CPU; record with --timing",
			reader->path);
	profile_release(&report->profile);
	struct trail_error *err = make_profile(reporter);
	if (err)
		return err;
	if (pattern && report->profile.count == 0)
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "no function that ran%s matches '%s'; it may have been inlined. "
				 "'backtrail report --limit 0' lists those that ran",
				 reader->narrowed ? " in the selection" : "", pattern);
	warn_of_limits(reader, &report->profile);
	report->distributions = pattern && report->grouping == PROFILE_BY_FUNCTION;
	print_report(reporter);
	return NULL;
}

/* Only what is new is counted, until the end: then one pass makes the invocations exact too. */
static struct trail_error *report_growth(void *context, struct growth *growth)
{
	struct reporter *reporter = context;
	if (growth->is_last && report_is_due(&reporter->pace, growth, true))
		return report_all(reporter);

	if (growth->has_new_symbols)
		profile_release(&reporter->report.profile);
	reporter->request.selection =
		growth->has_new_symbols ? &growth->told_threads : &growth->fresh_threads;
	struct profile fresh = {0};
	struct trail_error *err = profile_make(growth->stacks, &reporter->request, &fresh);
	bool changed = fresh.instructions > 0;
	if (!err)
		err = profile_add(&reporter->report.profile, &fresh);
	if (!err && report_is_due(&reporter->pace, growth, changed))
		print_report(reporter);
	return err;
}

static struct trail_error *read_report(struct reader *reader)
{
	const struct arguments *arguments = reader->arguments;
	enum profile_grouping grouping = argument_choice(arguments, "by", PROFILE_BY_FUNCTION);
	enum profile_order order = argument_choice(arguments, "sort", PROFILE_SORT_SELF);
	if (samples_are_all(reader->trail) || grouping == PROFILE_BY_BRANCH ||
	    argument_text(arguments, "event"))
		return report_read_samples(reader, grouping, order);

	struct reporter reporter = {
		.report = {.reader = reader,
			   .grouping = grouping,
			   .has_times = trail_info(reader->trail)->parts & TRAIL_PART_TIME &&
					grouping != PROFILE_BY_LINE},
		.request = {.grouping = grouping,
			    .pattern = argument_text(arguments, "function"),
			    .damage = reader_take_damage,
			    .context = reader},
		.order = order,
	};
	if (order >= PROFILE_SORT_SELF_TIME && order != PROFILE_SORT_OFF_CPU &&
	    !reporter.report.has_times)
		return error_new(TRAIL_ERROR_ARGUMENT, "%s has no times; sort by instructions",
				 reader->path);
	struct trail_error *err = reader->follows ? follow_run(reader, report_growth, &reporter)
						  : report_all(&reporter);
	profile_release(&reporter.report.profile);
	return err;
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
	return (argument_flag(arguments, "follow") ? reader_run_following
						   : reader_run)(arguments, read_report);
}

static const struct command_option options[] = {
	{.name = "by",
	 .kind = OPTION_CHOICE,
	 .value = "UNIT",
	 .choices = report_groupings,
	 .help = "What each row counts. The default is function. Branches are those of LBR "
		 "samples."},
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
	{.name = "event",
	 .kind = OPTION_TEXT,
	 .value = "NAME",
	 .help = "Count the samples of this event. A trail with only samples has its first event "
		 "counted by default."},
	FOLLOW_OPTION,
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
		"Threads and processes that ran the same file share a row.\n"
		"For a trail of samples, it counts those instead.",
	.operands = OPERANDS_TRAIL,
	.options = options,
	.examples = examples,
	.run = run_report,
};
