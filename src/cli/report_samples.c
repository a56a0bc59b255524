/* `report` for a trail of samples. */
#include <inttypes.h>

#include "base/cleanup.h"
#include "cli/follow.h"
#include "cli/report_view.h"
#include "cli/sample_view.h"
#include "cli/terminal.h"

#define COUNT_WIDTH 9

struct sampled_report {
	struct reader *reader;
	enum profile_order order;
	struct sampled_profile profile;
	struct sample_event event; /* as far as it is in the profile */
	struct report_pace pace;
};

static double percent(const struct sampled_profile *profile, struct sampled_count count)
{
	uint64_t whole =
		profile->grouping == PROFILE_BY_BRANCH ? profile->branches : profile->all.weight;
	return whole ? 100.0 * (double)count.weight / (double)whole : 0;
}

/* For the name of a row, which is printed as in an exact profile. */
static struct profile_row identity_of(const struct sampled_row *row)
{
	return (struct profile_row){row->name, row->line, row->module, .function = row->function};
}

static void print_count(const struct sampled_profile *profile, struct sampled_count count)
{
	print_styled(stdout, STYLE_PLAIN, "%*s %5.1f%%  ", COUNT_WIDTH,
		     format_count(count.samples).text, percent(profile, count));
}

static void print_row(const struct sampled_report *report, const struct sampled_row *row)
{
	const struct sampled_profile *profile = &report->profile;
	print_count(profile, row->self);
	if (profile->grouping == PROFILE_BY_BRANCH) {
		print_styled(stdout, STYLE_PLAIN, "%12s  ", format_count(row->mispredicted).text);
		sample_print_place(profile->symbols, row->from);
		print_styled(stdout, STYLE_PLAIN, " -> ");
		sample_print_place(profile->symbols, row->to);
		print_newline(stdout);
		return;
	}
	if (profile->has_callers)
		print_count(profile, row->total);
	if (profile->branches)
		print_styled(stdout, STYLE_PLAIN, "%*s  ", COUNT_WIDTH,
			     format_count(row->calls).text);
	struct profile_row identity = identity_of(row);
	report_print_name(report->reader, profile->grouping, &identity);
}

static void print_text(const struct sampled_report *report, const struct sampled_row *rows,
		       size_t shown, size_t count)
{
	const struct sampled_profile *profile = &report->profile;
	bool by_branch = profile->grouping == PROFILE_BY_BRANCH;
	print_styled(stdout, STYLE_PLAIN, "%s sample%s of %s",
		     format_count(profile->all.samples).text, format_plural(profile->all.samples),
		     report->event.name);
	if (profile->branches)
		print_styled(stdout, STYLE_PLAIN, ", with %s branches",
			     format_count(profile->branches).text);
	if (report->event.lost)
		print_styled(stdout, STYLE_WARNING, "; %s were lost",
			     format_count(report->event.lost).text);
	print_newline(stdout);
	print_newline(stdout);

	print_styled(stdout, STYLE_HEADING, "%*s %6s  ", COUNT_WIDTH, by_branch ? "taken" : "self",
		     "");
	if (by_branch)
		print_styled(stdout, STYLE_HEADING, "mispredicted  ");
	if (!by_branch && profile->has_callers)
		print_styled(stdout, STYLE_HEADING, "%*s %6s  ", COUNT_WIDTH, "total", "");
	if (!by_branch && profile->branches)
		print_styled(stdout, STYLE_HEADING, "%*s  ", COUNT_WIDTH, "calls");
	print_line(stdout, STYLE_HEADING, "%s", report_groupings[profile->grouping]);
	for (size_t i = 0; i < shown; i++)
		print_row(report, &rows[i]);
	report_print_omitted(profile->grouping, count - shown);
}

static void put_row(struct json_writer *json, const struct sampled_report *report,
		    const struct sampled_row *row)
{
	const struct sampled_profile *profile = &report->profile;
	json_open_object(json, NULL);
	if (profile->grouping == PROFILE_BY_BRANCH) {
		sample_put_place(json, "from", profile->symbols, row->from);
		sample_put_place(json, "to", profile->symbols, row->to);
		json_put_unsigned(json, "taken", row->self.samples);
		json_put_unsigned(json, "mispredicted", row->mispredicted);
	} else {
		struct profile_row identity = identity_of(row);
		report_put_identity(json, report->reader, profile->grouping, &identity);
		json_put_unsigned(json, "calls", row->calls);
		json_put_unsigned(json, "self", row->self.samples);
		json_put_unsigned(json, "total", row->total.samples);
		json_put_unsigned(json, "self_weight", row->self.weight);
		json_put_unsigned(json, "total_weight", row->total.weight);
	}
	if (profile->grouping == PROFILE_BY_FUNCTION)
		json_put_null(json, "slowest");
	json_close_object(json);
}

static void print_json(const struct sampled_report *report, const struct sampled_row *rows,
		       size_t shown, size_t count)
{
	const struct sampled_profile *profile = &report->profile;
	struct json_writer json = {.out = stdout, .is_one_line = report->reader->follows};
	json_open_object(&json, NULL);
	json_put_string(&json, "event", report->event.name);
	json_put_unsigned(&json, "samples", profile->all.samples);
	json_put_unsigned(&json, "weight", profile->all.weight);
	json_put_unsigned(&json, "lost_samples", report->event.lost);
	json_put_unsigned(&json, "omitted", count - shown);
	json_open_array(&json, report_keys[profile->grouping]);
	for (size_t i = 0; i < shown; i++)
		put_row(&json, report, &rows[i]);
	json_close_array(&json);
	json_close_object(&json);
}

static struct trail_error *show(const struct sampled_report *report)
{
	AUTO_FREE struct sampled_row *rows = NULL;
	size_t count = 0;
	struct trail_error *err =
		sampled_profile_rows(&report->profile, report->order, &rows, &count);
	if (!err)
		(report->reader->json ? print_json : print_text)(
			report, rows, report_rows_shown(report->reader, count), count);
	return err;
}

static void start_profile(struct sampled_report *report, enum profile_grouping grouping)
{
	sampled_profile_release(&report->profile);
	report->profile = (struct sampled_profile){
		report->reader->symbols, grouping,
		.pattern = argument_text(report->reader->arguments, "function")};
	report->event = (struct sample_event){0};
}

static struct trail_error *add_new_samples(struct sampled_report *report)
{
	struct reader *reader = report->reader;
	struct sample_event event = {0};
	struct trail_error *err =
		samples_choose_event(reader, argument_text(reader->arguments, "event"), &event);
	if (err)
		return err;
	if (event.id != report->event.id)
		start_profile(report, report->profile.grouping);
	uint64_t first = report->event.samples;
	report->event = event;
	return samples_read(reader, event.id, first, sampled_profile_add, &report->profile);
}

static struct trail_error *take_growth(void *context, struct growth *growth)
{
	struct sampled_report *report = context;
	if (growth->has_new_symbols)
		start_profile(report, report->profile.grouping);
	uint64_t before = report->profile.all.samples;
	struct trail_error *err = add_new_samples(report);
	if (err && !growth->is_last && trail_error_code(err) == TRAIL_ERROR_RANGE) {
		trail_error_destroy(err);
		return NULL;
	}
	if (err || !report_is_due(&report->pace, growth, report->profile.all.samples != before))
		return err;
	return show(report);
}

static struct trail_error *show_once(struct sampled_report *report)
{
	const struct sampled_profile *profile = &report->profile;
	struct trail_error *err = add_new_samples(report);
	if (err)
		return err;
	if (profile->grouping == PROFILE_BY_BRANCH && !profile->branches)
		return error_new(
			TRAIL_ERROR_UNSUPPORTED,
			"%s has no branch records; they need LBR, as from `perf record -b`",
			report->reader->path);
	if (!report->reader->json)
		terminal_page();
	return show(report);
}

struct trail_error *report_read_samples(struct reader *reader, enum profile_grouping grouping,
					enum profile_order order)
{
	if (order == PROFILE_SORT_SLOWEST || order > PROFILE_SORT_NAME)
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "samples have no invocations or durations; sort by self, total, "
				 "calls or name");
	struct sampled_report report = {reader, .order = order};
	start_profile(&report, grouping);
	struct trail_error *err =
		reader->follows ? follow_run(reader, take_growth, &report) : show_once(&report);
	sampled_profile_release(&report.profile);
	return err;
}
