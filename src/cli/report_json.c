#include "base/json.h"
#include "cli/report_view.h"
#include "cli/time_view.h"
#include "trail/threads.h"

const char *const report_keys[] = {"functions", "lines", "modules", "branches"};

static void put_slowest(struct json_writer *json, const struct report *report, const char *key,
			const struct invocation *slowest)
{
	if (!slowest->number) {
		json_put_null(json, key);
		return;
	}
	json_open_object(json, key);
	json_put_position(json, "position",
			  trail_position_on_cpu(report->reader->trail, slowest->position));
	json_put_unsigned(json, "invocation", slowest->number);
	json_put_unsigned(json, "instructions", slowest->instructions);
	json_put_bool(json, "finished", slowest->finished);
	if (report->has_times)
		time_put(json, "duration", slowest->duration, report->timed);
	json_close_object(json);
}

/* Into the open object. */
static void put_distribution(struct json_writer *json, struct distribution *distribution,
			     const char *unit)
{
	struct distribution_summary summary = distribution_summary(distribution);
	json_put_unsigned(json, "count", summary.count);
	json_put_unsigned(json, "min", summary.minimum);
	json_put_unsigned(json, "max", summary.maximum);
	json_put_real(json, "mean", summary.mean);

	json_open_array(json, "percentiles");
	for (const struct report_percentile *each = report_percentiles; each->name; each++) {
		struct percentile found = distribution_percentile(distribution, each->thousandths);
		json_open_object(json, NULL);
		json_put_string(json, "name", each->name);
		json_put_unsigned(json, unit, found.value);
		json_put_bool(json, "exact", found.exact);
		json_close_object(json);
	}
	json_close_array(json);

	struct histogram_bar bars[HISTOGRAM_BARS_MAX];
	size_t count = distribution_histogram(distribution, bars);
	json_open_array(json, "histogram");
	for (size_t i = 0; i < count; i++) {
		json_open_object(json, NULL);
		json_put_unsigned(json, "min", bars[i].low);
		json_put_unsigned(json, "max", bars[i].high);
		json_put_unsigned(json, "count", bars[i].count);
		json_close_object(json);
	}
	json_close_array(json);
}

static void put_invocations(struct json_writer *json, const struct report *report,
			    const struct profile_row *row)
{
	put_slowest(json, report, "slowest", &row->slowest);
	if (report->has_times)
		put_slowest(json, report, "slowest_by_time", &row->slowest_by_time);
	if (!row->distribution)
		return;
	json_open_object(json, "distribution");
	put_distribution(json, row->distribution, "instructions");
	json_close_object(json);
	if (!report->has_times)
		return;
	json_open_object(json, "durations");
	json_put_bool(json, "estimated", row->durations_estimated);
	put_distribution(json, row->durations, "ns");
	json_close_object(json);
}

void report_put_identity(struct json_writer *json, const struct reader *reader,
			 enum profile_grouping grouping, const struct profile_row *row)
{
	if (grouping == PROFILE_BY_MODULE) {
		const struct trail_module *module = trail_module_find(reader->trail, row->module);
		json_put_string(json, "name", row->name);
		json_put_string(json, "path", module ? module->path : NULL);
		return;
	}

	if (grouping == PROFILE_BY_FUNCTION) {
		json_put_string(json, "name", row->name);
		json_put_address(json, "offset", row->function->start);
	} else {
		json_put_string(json, "file", row->line ? row->name : NULL);
		json_put_unsigned(json, "line", row->line);
		json_put_string(json, "function", row->function->name);
	}
	json_put_string(json, "module", symbols_module_name(reader->symbols, row->module));
}

void report_print_json(const struct report *report)
{
	struct json_writer json = {.out = stdout, .is_one_line = report->reader->follows};
	json_open_object(&json, NULL);
	json_put_unsigned(&json, "instructions", report->profile.instructions);
	if (report->has_times)
		time_put(&json, "time", report->profile.time, report->timed);
	json_put_unsigned(&json, "omitted", report->profile.count - report->shown);
	json_open_array(&json, report_keys[report->grouping]);
	for (size_t i = 0; i < report->shown; i++) {
		const struct profile_row *row = &report->profile.rows[i];
		json_open_object(&json, NULL);
		report_put_identity(&json, report->reader, report->grouping, row);
		json_put_unsigned(&json, "calls", row->calls);
		json_put_unsigned(&json, "self", row->self);
		json_put_unsigned(&json, "total", row->total);
		if (report->has_times) {
			time_put(&json, "self_time", row->self_time, report->timed);
			time_put(&json, "total_time", row->total_time, report->timed);
		}
		if (report->grouping == PROFILE_BY_FUNCTION)
			put_invocations(&json, report, row);
		json_close_object(&json);
	}
	json_close_array(&json);
	json_close_object(&json);
}
