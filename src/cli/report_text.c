#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "cli/report_view.h"
#include "cli/time_view.h"
#include "trail/threads.h"

#define BAR_WIDTH 40
#define TIME_WIDTH 9

struct widths {
	int self;
	int total;
	int calls;
	int slowest;
};

static void widen(int *width, uint64_t count)
{
	int needed = (int)strlen(format_count(count).text);
	if (needed > *width)
		*width = needed;
}

static double percent(const struct report *report, uint64_t count)
{
	uint64_t whole = report->profile.instructions;
	return whole ? 100.0 * (double)count / (double)whole : 0;
}

void report_print_name(const struct reader *reader, enum profile_grouping grouping,
		       const struct profile_row *row)
{
	if (grouping == PROFILE_BY_MODULE) {
		const struct trail_module *module = trail_module_find(reader->trail, row->module);
		print_styled(stdout, STYLE_FUNCTION, "%s", row->name);
		if (module && strcmp(module->path, row->name) != 0)
			print_styled(stdout, STYLE_FAINT, "  %s", module->path);
	} else if (row->line) {
		print_styled(stdout, STYLE_SOURCE, "%s:%" PRIu32, row->name, row->line);
		print_styled(stdout, STYLE_FAINT, "  %s", row->function->name);
	} else {
		print_styled(stdout, STYLE_FUNCTION, "%s", row->name);
		if (!(row->function->flags & SYMBOL_UNNAMED))
			print_styled(stdout, STYLE_FAINT, "  %s",
				     symbols_module_name(reader->symbols, row->module));
		if (grouping == PROFILE_BY_LINE)
			print_styled(stdout, STYLE_FAINT, "  (no line)");
	}
	print_newline(stdout);
}

void report_print_omitted(enum profile_grouping grouping, size_t count)
{
	if (count)
		print_line(stdout, STYLE_FAINT, "... and %s more; --limit 0 shows every %s",
			   format_count(count).text, report_groupings[grouping]);
}

static void print_time_headings(const struct report *report)
{
	print_styled(stdout, STYLE_HEADING, "%*s  %*s  ", TIME_WIDTH, "self time", TIME_WIDTH + 1,
		     "total time");
	if (report->timed)
		print_styled(stdout, STYLE_HEADING, "%*s  ", TIME_WIDTH, "off CPU");
	if (report->timed && report->grouping == PROFILE_BY_FUNCTION)
		print_styled(stdout, STYLE_HEADING, "%*s  ", TIME_WIDTH, "max time");
}

static void print_time_cell(int width, uint64_t time, bool estimated)
{
	print_styled(stdout, STYLE_PLAIN, "%*s  ", width,
		     time ? time_text(time, estimated).text : "-");
}

static void print_time_cells(const struct report *report, const struct profile_row *row)
{
	const struct duration *longest = &row->slowest_by_time.duration;
	print_time_cell(TIME_WIDTH, row->self_time.time, row->self_time.estimated);
	print_time_cell(TIME_WIDTH + 1, row->total_time.time, row->total_time.estimated);
	if (report->timed)
		print_time_cell(TIME_WIDTH, row->self_time.off_cpu, row->self_time.estimated);
	if (report->timed && report->grouping == PROFILE_BY_FUNCTION)
		print_time_cell(TIME_WIDTH, longest->time, longest->estimated);
}

static void print_table(const struct report *report)
{
	const struct profile_row *rows = report->profile.rows;
	struct widths widths = {sizeof("self") - 1, sizeof("total") - 1, sizeof("calls") - 1,
				sizeof("slowest") - 1};
	for (const struct profile_row *row = rows; row < rows + report->shown; row++) {
		widen(&widths.self, row->self);
		widen(&widths.total, row->total);
		widen(&widths.calls, row->calls);
		widen(&widths.slowest, row->slowest.instructions);
	}

	bool has_slowest = report->grouping == PROFILE_BY_FUNCTION;
	print_styled(stdout, STYLE_HEADING, "%*s %6s  %*s %6s  %*s  ", widths.self, "self", "",
		     widths.total, "total", "", widths.calls, "calls");
	if (has_slowest)
		print_styled(stdout, STYLE_HEADING, "%*s  ", widths.slowest, "slowest");
	if (report->has_times)
		print_time_headings(report);
	print_line(stdout, STYLE_HEADING, "%s", report_groupings[report->grouping]);

	for (const struct profile_row *row = rows; row < rows + report->shown; row++) {
		print_styled(stdout, STYLE_PLAIN, "%*s %5.1f%%  %*s %5.1f%%  %*s  ", widths.self,
			     format_count(row->self).text, percent(report, row->self), widths.total,
			     format_count(row->total).text, percent(report, row->total),
			     widths.calls, format_count(row->calls).text);
		if (has_slowest)
			print_styled(stdout, STYLE_PLAIN, "%*s  ", widths.slowest,
				     row->calls ? format_count(row->slowest.instructions).text
						: "-");
		if (report->has_times)
			print_time_cells(report, row);
		report_print_name(report->reader, report->grouping, row);
	}
}

/* How the values of a distribution are written. */
struct unit {
	const char *heading;
	struct short_text (*format)(uint64_t value);
	bool estimated;
};

static void print_percentiles(struct distribution *distribution, const struct unit *unit)
{
	struct distribution_summary summary = distribution_summary(distribution);
	const char *mark = unit->estimated ? "~" : "";
	bool all_exact = true;
	print_line(stdout, STYLE_HEADING, "%s in each invocation", unit->heading);
	print_styled(stdout, STYLE_PLAIN, "  min %s%s", mark, unit->format(summary.minimum).text);
	for (const struct report_percentile *each = report_percentiles; each->name; each++) {
		struct percentile found = distribution_percentile(distribution, each->thousandths);
		print_styled(stdout, STYLE_PLAIN, "   %s %s%s", each->name,
			     found.exact ? mark : "~", unit->format(found.value).text);
		all_exact &= found.exact;
	}
	print_styled(stdout, STYLE_PLAIN, "   max %s%s   mean %s", mark,
		     unit->format(summary.maximum).text, mark);
	if (unit->format == format_count)
		print_line(stdout, STYLE_PLAIN, "%.1f", summary.mean);
	else
		print_line(stdout, STYLE_PLAIN, "%s", unit->format((uint64_t)summary.mean).text);
	if (!all_exact && !unit->estimated)
		print_line(stdout, STYLE_FAINT,
			   "  ~ may be up to 0.4%% too high; the rest are exact.");
}

static void print_histogram(const struct distribution *distribution, const struct unit *unit)
{
	struct histogram_bar bars[HISTOGRAM_BARS_MAX];
	size_t count = distribution_histogram(distribution, bars);
	int edge_width = 0;
	int count_width = 0;
	uint64_t most = 1;
	for (size_t i = 0; i < count; i++) {
		edge_width = MAX(edge_width, (int)strlen(unit->format(bars[i].low).text));
		edge_width = MAX(edge_width, (int)strlen(unit->format(bars[i].high).text));
		widen(&count_width, bars[i].count);
		most = MAX(most, bars[i].count);
	}

	for (size_t i = 0; i < count; i++) {
		/* Even a single outlier gets a mark. */
		uint64_t length = (bars[i].count * BAR_WIDTH + most - 1) / most;
		print_styled(stdout, length ? STYLE_PLAIN : STYLE_FAINT, "  %*s - %*s  %*s%s",
			     edge_width, unit->format(bars[i].low).text, edge_width,
			     unit->format(bars[i].high).text, count_width,
			     format_count(bars[i].count).text, length ? "  " : "");
		print_line(stdout, STYLE_GOOD, "%.*s", (int)length,
			   "########################################");
	}
}

static void print_distribution(struct distribution *distribution, const struct unit *unit)
{
	print_percentiles(distribution, unit);
	print_newline(stdout);
	print_histogram(distribution, unit);
	print_newline(stdout);
}

static void print_verdict(const struct report *report, struct duration duration)
{
	print_styled(stdout, STYLE_PLAIN, "  It took %s",
		     time_text(duration.time, duration.estimated).text);
	if (report->timed)
		print_styled(stdout, STYLE_PLAIN, ", and mostly %s: %s on the CPU, %s off it",
			     duration.off_cpu > duration.time / 2 ? "waited" : "worked",
			     time_text(duration.time - duration.off_cpu, duration.estimated).text,
			     time_text(duration.off_cpu, duration.estimated).text);
	print_line(stdout, STYLE_PLAIN, ".");
}

static void print_slowest(const struct report *report, const char *title,
			  const struct invocation *slowest)
{
	char position[TRAIL_POSITION_TEXT_SIZE];
	const struct trail *trail = report->reader->trail;
	struct trail_position end = slowest->position;
	end.index += slowest->instructions;
	trail_position_format(trail_position_on_cpu(trail, slowest->position), position);
	print_styled(stdout, STYLE_HEADING, "%s: ", title);
	print_styled(stdout, STYLE_PLAIN, "invocation %s, %s instructions%s, at ",
		     format_count(slowest->number).text, format_count(slowest->instructions).text,
		     slowest->finished ? "" : " and unfinished");
	print_line(stdout, STYLE_POSITION, "%s", position);
	if (report->has_times)
		print_verdict(report, slowest->duration);
	print_styled(stdout, STYLE_FAINT,
		     "  To see it: backtrail history --calls --from %s --to %s", position,
		     format_position(trail_position_on_cpu(trail, end)).text);
	uint32_t tid = trail_stream_find(trail, end.stream)->tid;
	if (trail_has_cpus(trail) && tid)
		print_styled(stdout, STYLE_FAINT, " --tid %" PRIu32, tid);
	print_newline(stdout);
}

static void print_function(const struct report *report, const struct profile_row *row)
{
	report_print_name(report->reader, report->grouping, row);
	print_line(stdout, STYLE_PLAIN, "  calls %s   self %s (%.1f%%)   total %s (%.1f%%)",
		   format_count(row->calls).text, format_count(row->self).text,
		   percent(report, row->self), format_count(row->total).text,
		   percent(report, row->total));
	if (report->has_times) {
		print_styled(stdout, STYLE_PLAIN, "  self time ");
		time_print(stdout, STYLE_PLAIN, row->self_time);
		print_styled(stdout, STYLE_PLAIN, "   total time ");
		time_print(stdout, STYLE_PLAIN, row->total_time);
		print_newline(stdout);
	}
	print_newline(stdout);
	if (!row->distribution) {
		print_line(stdout, STYLE_PLAIN,
			   "It ran, but no call to it starts in the selection.");
		return;
	}
	print_distribution(row->distribution, &(struct unit){"Instructions", format_count, false});
	print_slowest(report, "Slowest", &row->slowest);
	if (!report->has_times)
		return;
	print_newline(stdout);
	print_distribution(row->durations,
			   &(struct unit){"Time", format_duration, row->durations_estimated});
	print_slowest(report, "Slowest by time", &row->slowest_by_time);
}

static void print_sums(const struct report *report)
{
	size_t streams = selection_stream_count(&report->reader->threads);
	print_styled(stdout, STYLE_PLAIN, "%s instructions in %s %s%s",
		     format_count(report->profile.instructions).text, format_count(streams).text,
		     trail_has_cpus(report->reader->trail) ? "thread" : "stream",
		     format_plural(streams));
	if (report->has_times) {
		print_styled(stdout, STYLE_PLAIN, ", in ");
		time_print(stdout, STYLE_PLAIN, report->profile.time);
	}
	print_newline(stdout);
	print_newline(stdout);
}

void report_print_text(const struct report *report)
{
	const struct profile *profile = &report->profile;
	if (!report->reader->follows)
		terminal_page();
	for (size_t i = 0; report->distributions && i < report->shown; i++) {
		if (i > 0)
			print_newline(stdout);
		print_function(report, &profile->rows[i]);
	}
	if (!report->distributions) {
		print_sums(report);
		print_table(report);
	}
	report_print_omitted(report->grouping, profile->count - report->shown);
	if (report->has_times && !report->timed)
		print_line(stdout, STYLE_FAINT, "Times with ~ are estimates%s.",
			   trail_has_cpus(report->reader->trail)
				   ? ""
				   : "; record with --timing to measure them");
}
