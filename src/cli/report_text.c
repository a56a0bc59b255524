#include <inttypes.h>
#include <string.h>

#include "cli/report_view.h"
#include "cli/terminal.h"

#define BAR_WIDTH 40

static const char *const units[] = {
	[PROFILE_BY_FUNCTION] = "function",
	[PROFILE_BY_LINE] = "line",
	[PROFILE_BY_MODULE] = "module",
};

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

static void print_name(const struct report *report, const struct profile_row *row)
{
	const struct reader *reader = report->reader;
	if (report->grouping == PROFILE_BY_MODULE) {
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
		if (report->grouping == PROFILE_BY_LINE)
			print_styled(stdout, STYLE_FAINT, "  (no line)");
	}
	print_newline(stdout);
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
	print_line(stdout, STYLE_HEADING, "%s", units[report->grouping]);

	for (const struct profile_row *row = rows; row < rows + report->shown; row++) {
		print_styled(stdout, STYLE_PLAIN, "%*s %5.1f%%  %*s %5.1f%%  %*s  ", widths.self,
			     format_count(row->self).text, percent(report, row->self), widths.total,
			     format_count(row->total).text, percent(report, row->total),
			     widths.calls, format_count(row->calls).text);
		if (has_slowest)
			print_styled(stdout, STYLE_PLAIN, "%*s  ", widths.slowest,
				     row->calls ? format_count(row->slowest.instructions).text
						: "-");
		print_name(report, row);
	}
}

static void print_percentiles(struct distribution *distribution)
{
	struct distribution_summary summary = distribution_summary(distribution);
	bool all_exact = true;
	print_line(stdout, STYLE_HEADING, "Instructions in each invocation");
	print_styled(stdout, STYLE_PLAIN, "  min %s", format_count(summary.minimum).text);
	for (const struct report_percentile *each = report_percentiles; each->name; each++) {
		struct percentile found = distribution_percentile(distribution, each->thousandths);
		print_styled(stdout, STYLE_PLAIN, "   %s %s%s", each->name, found.exact ? "" : "~",
			     format_count(found.value).text);
		all_exact &= found.exact;
	}
	print_line(stdout, STYLE_PLAIN, "   max %s   mean %.1f", format_count(summary.maximum).text,
		   summary.mean);
	if (!all_exact)
		print_line(stdout, STYLE_FAINT,
			   "  ~ may be up to 0.4%% too high; the rest are exact.");
}

static void print_histogram(const struct distribution *distribution)
{
	struct histogram_bar bars[HISTOGRAM_BARS_MAX];
	size_t count = distribution_histogram(distribution, bars);
	int edge_width = 0;
	int count_width = 0;
	uint64_t most = 1;
	for (size_t i = 0; i < count; i++) {
		widen(&edge_width, bars[i].high);
		widen(&count_width, bars[i].count);
		most = bars[i].count > most ? bars[i].count : most;
	}

	for (size_t i = 0; i < count; i++) {
		/* Even a single outlier gets a mark. */
		uint64_t length = (bars[i].count * BAR_WIDTH + most - 1) / most;
		print_styled(stdout, length ? STYLE_PLAIN : STYLE_FAINT, "  %*s - %*s  %*s%s",
			     edge_width, format_count(bars[i].low).text, edge_width,
			     format_count(bars[i].high).text, count_width,
			     format_count(bars[i].count).text, length ? "  " : "");
		print_line(stdout, STYLE_GOOD, "%.*s", (int)length,
			   "########################################");
	}
}

static void print_slowest(const struct invocation *slowest)
{
	char position[TRAIL_POSITION_TEXT_SIZE];
	trail_position_format(slowest->position, position);
	print_styled(stdout, STYLE_HEADING, "Slowest: ");
	print_styled(stdout, STYLE_PLAIN, "invocation %s, %s instructions%s, at ",
		     format_count(slowest->number).text, format_count(slowest->instructions).text,
		     slowest->finished ? "" : " and unfinished");
	print_line(stdout, STYLE_POSITION, "%s", position);
	print_line(stdout, STYLE_FAINT,
		   "  To see it: backtrail history --calls --from %s --to %" PRIu32 ":%" PRIu64,
		   position, slowest->position.stream,
		   slowest->position.index + slowest->instructions);
}

static void print_function(const struct report *report, const struct profile_row *row)
{
	print_name(report, row);
	print_line(stdout, STYLE_PLAIN, "  calls %s   self %s (%.1f%%)   total %s (%.1f%%)",
		   format_count(row->calls).text, format_count(row->self).text,
		   percent(report, row->self), format_count(row->total).text,
		   percent(report, row->total));
	print_newline(stdout);
	if (!row->distribution) {
		print_line(stdout, STYLE_PLAIN,
			   "It ran, but no call to it starts in the selection.");
		return;
	}
	print_percentiles(row->distribution);
	print_newline(stdout);
	print_histogram(row->distribution);
	print_newline(stdout);
	print_slowest(&row->slowest);
}

void report_print_text(const struct report *report)
{
	const struct profile *profile = &report->profile;
	terminal_page();
	for (size_t i = 0; report->distributions && i < report->shown; i++) {
		if (i > 0)
			print_newline(stdout);
		print_function(report, &profile->rows[i]);
	}
	if (!report->distributions) {
		size_t streams = report->reader->selection.count;
		print_line(stdout, STYLE_PLAIN, "%s instructions in %s stream%s",
			   format_count(profile->instructions).text, format_count(streams).text,
			   streams == 1 ? "" : "s");
		print_newline(stdout);
		print_table(report);
	}
	if (report->shown < profile->count)
		print_line(stdout, STYLE_FAINT, "... and %s more; --limit 0 shows every %s",
			   format_count(profile->count - report->shown).text,
			   units[report->grouping]);
}
