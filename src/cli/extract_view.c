#include "cli/extract_view.h"

#include <inttypes.h>

#include "base/cleanup.h"
#include "base/json.h"
#include "cli/output_file.h"
#include "cli/terminal.h"

static const char *const stages[STAGE_COUNT] = {"finding",   "counting_pages", "clustering",
						"capturing", "writing",	       "checking"};

struct totals {
	uint64_t instructions;
	double weight;
	uint64_t predicted; /* nanoseconds, for all that was clustered */
};

static struct totals add_up(const struct extraction *result)
{
	struct totals totals = {0};
	double pace = 0;
	for (const struct benchmark *each = result->benchmarks;
	     each < result->benchmarks + result->count; each++) {
		uint64_t length = region_length(each->region.span);
		totals.instructions += length;
		totals.weight += each->region.weight;
		pace += each->region.weight * (double)each->timing.nanoseconds / (double)length;
	}
	if (totals.weight > 0 && !result->is_emulated)
		totals.predicted = (uint64_t)(pace / totals.weight * (double)result->instructions);
	return totals;
}

static void print_benchmark(const struct benchmark *benchmark, bool has_weight)
{
	const struct region *region = &benchmark->region;
	struct trail_position start = {region->span.stream, region->span.first};
	if (*benchmark->name)
		print_styled(stdout, STYLE_FUNCTION, "%-24s", benchmark->name);
	else
		print_styled(stdout, STYLE_FUNCTION, "%-24" PRIu64, region->invocation);
	print_styled(stdout, STYLE_POSITION, " %16s", format_position(start).text);
	print_styled(stdout, STYLE_PLAIN, " %14s", format_count(region_length(region->span)).text);
	if (has_weight)
		print_styled(stdout, STYLE_PLAIN, " %6.2f%%", 100 * region->weight);
	if (*benchmark->name)
		print_styled(stdout, STYLE_PLAIN, " %7zu", benchmark->pages);
	if (benchmark->timing.patches)
		print_styled(stdout, STYLE_PLAIN, " %14s %8" PRIu64,
			     format_count(benchmark->timing.cycles).text,
			     benchmark->timing.patches);
	print_newline(stdout);
}

static void print_summary(const struct extraction_request *request, const struct extraction *result)
{
	struct totals totals = add_up(result);
	print_styled(stdout, STYLE_PLAIN, "%zu of %s%s region%s", result->count,
		     result->found_all ? "" : "at least ", format_count(result->found).text,
		     format_plural(result->found));
	if (request->folder)
		print_styled(stdout, STYLE_PLAIN, ", in %s%s", request->folder,
			     request->checks ? "; each passed its own check" : "");
	print_line(stdout, STYLE_PLAIN, ".");
	if (!result->cluster_count)
		return;
	print_line(stdout, STYLE_PLAIN,
		   "They run %.1f%% of the instructions, and stand for %.1f%%. Their weighted "
		   "profile is off by %.1f%%.",
		   100 * (double)totals.instructions / (double)result->instructions,
		   100 * totals.weight, 100 * (1 - result->overlap));
	if (totals.predicted)
		print_line(stdout, STYLE_PLAIN,
			   "They predict %s for the whole, system calls aside.",
			   format_duration(totals.predicted).text);
}

void extraction_print(const struct extraction_request *request, const struct extraction *result)
{
	bool has_weights = result->count && result->benchmarks->region.cluster;
	if (!result->count)
		return;
	print_line(stdout, STYLE_HEADING, "%-24s %16s %14s%s%s%s",
		   request->folder ? "benchmark" : "invocation", "start", "instructions",
		   has_weights ? "  weight" : "", request->folder ? "   pages" : "",
		   result->benchmarks->timing.patches ? "         cycles  patches" : "");
	for (size_t i = 0; i < result->count; i++)
		print_benchmark(&result->benchmarks[i], has_weights);
	print_newline(stdout);
	print_summary(request, result);
}

void extraction_print_stats(const struct extraction *result)
{
	for (size_t i = 0; i < STAGE_COUNT; i++)
		print_line(stderr, STYLE_PLAIN, "%-16s%10s", stages[i],
			   format_duration(result->nanoseconds[i]).text);
}

static void put_benchmark(struct json_writer *json, const struct benchmark *benchmark)
{
	const struct region *region = &benchmark->region;
	struct region_span span = region->span;
	json_open_object(json, NULL);
	json_put_string(json, "file", *benchmark->name ? benchmark->name : NULL);
	json_put_unsigned(json, "invocation", region->invocation);
	if (region->part)
		json_put_unsigned(json, "part", region->part);
	json_put_position(json, "start", (struct trail_position){span.stream, span.first});
	json_put_position(json, "end", (struct trail_position){span.stream, span.end});
	json_put_unsigned(json, "instructions", region_length(span));
	if (region->cluster) {
		json_put_unsigned(json, "cluster", region->cluster);
		json_put_real(json, "weight", region->weight);
	}
	if (*benchmark->name) {
		json_put_unsigned(json, "pages", benchmark->pages);
		json_put_unsigned(json, "written_pages", benchmark->written_pages);
	}
	if (benchmark->timing.patches) {
		json_put_unsigned(json, "cycles", benchmark->timing.cycles);
		json_put_unsigned(json, "nanoseconds", benchmark->timing.nanoseconds);
		json_put_unsigned(json, "patches", benchmark->timing.patches);
		json_put_unsigned(json, "patch_cycles", benchmark->timing.patch_cycles);
	}
	json_close_object(json);
}

void extraction_put_json(FILE *out, const struct extraction *result, bool with_stats)
{
	struct json_writer json = {.out = out};
	struct totals totals = add_up(result);
	json_open_object(&json, NULL);
	json_put_unsigned(&json, "regions", result->found);
	json_put_unsigned(&json, "refused", result->missing);
	if (result->cluster_count) {
		json_put_unsigned(&json, "instructions", result->instructions);
		json_put_real(&json, "coverage", totals.weight);
		json_put_real(&json, "overlap", result->overlap);
	}
	if (totals.predicted)
		json_put_unsigned(&json, "predicted_nanoseconds", totals.predicted);
	json_open_array(&json, "benchmarks");
	for (size_t i = 0; i < result->count; i++)
		put_benchmark(&json, &result->benchmarks[i]);
	json_close_array(&json);
	if (with_stats) {
		json_open_object(&json, "stats");
		for (size_t i = 0; i < STAGE_COUNT; i++)
			json_put_unsigned(&json, stages[i], result->nanoseconds[i]);
		json_close_object(&json);
	}
	json_close_object(&json);
}

struct trail_error *extraction_write_manifest(const char *folder, const char *trail_path,
					      const struct extraction *result)
{
	AUTO_FREE char *path = NULL;
	if (asprintf(&path, "%s/manifest.json", folder) < 0)
		return error_no_memory();
	FILE *file;
	struct trail_error *error = output_open(path, trail_path, &file);
	if (error)
		return error;
	extraction_put_json(file, result, false);
	return output_close(path, file);
}
