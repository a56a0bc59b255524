#include <inttypes.h>

#include "base/json.h"
#include "base/text.h"
#include "cli/output_file.h"
#include "cli/reader.h"
#include "cli/region_options.h"
#include "cli/terminal.h"
#include "extract/memory_profile.h"

#define SITES_BY_DEFAULT 20

static uint64_t lines_of_bucket(size_t bucket)
{
	return (uint64_t)1 << bucket;
}

static size_t buckets_in_use(const struct memory_profile *profile)
{
	size_t count = REUSE_BUCKETS;
	while (count && !profile->reuses[count - 1])
		count--;
	return count;
}

static void print_reuse(const struct memory_profile *profile)
{
	uint64_t total = profile->lines, hits = 0;
	for (size_t i = 0; i < REUSE_BUCKETS; i++)
		total += profile->reuses[i];
	print_line(stdout, STYLE_HEADING, "%16s %14s  %s", "reused within", "uses of lines",
		   "hit rate of an LRU cache of that size");
	for (size_t i = 0; i < buckets_in_use(profile); i++) {
		hits += profile->reuses[i];
		print_line(stdout, STYLE_PLAIN, "%10" PRIu64 " line%-1s %14s  %6.2f%%",
			   lines_of_bucket(i), format_plural(lines_of_bucket(i)),
			   format_count(profile->reuses[i]).text,
			   100 * (double)hits / (double)total);
	}
}

static void print_site(struct symbols *symbols, const struct memory_site *site)
{
	const char *file;
	uint32_t line;
	print_styled(stdout, STYLE_PLAIN, "%14s %c %10s", format_count(site->accesses).text,
		     site->is_write ? 'W' : 'R', format_count(site->new_lines).text);
	double share = site->accesses > 1
			       ? (double)site->strides->count / (double)(site->accesses - 1)
			       : 0;
	if (share >= 0.1)
		print_styled(stdout, STYLE_PLAIN, " %+9" PRId64 " %3.0f%%", site->strides->bytes,
			     100 * share);
	else
		print_styled(stdout, STYLE_FAINT, " %14s", "none");
	print_styled(stdout, STYLE_POSITION, "  %#" PRIx64, site->address);
	print_styled(stdout, STYLE_FUNCTION, " %s",
		     symbols_function(symbols, site->module, site->offset, NULL)->name);
	if (symbols_line(symbols, site->module, site->offset, &file, &line))
		print_styled(stdout, STYLE_SOURCE, " %s:%" PRIu32, text_base_name(file), line);
	print_newline(stdout);
}

static void print_profile(struct symbols *symbols, const struct memory_profile *profile,
			  size_t sites)
{
	print_line(stdout, STYLE_PLAIN, "%s instructions make %s reads and %s writes.",
		   format_count(profile->instructions).text, format_count(profile->reads).text,
		   format_count(profile->writes).text);
	print_line(stdout, STYLE_PLAIN, "Their footprint is %s: %s lines of %d bytes, on %s pages.",
		   format_size(profile->lines * MEMORY_LINE_BYTES).text,
		   format_count(profile->lines).text, MEMORY_LINE_BYTES,
		   format_count(profile->pages).text);
	print_newline(stdout);
	print_reuse(profile);
	print_newline(stdout);
	print_line(stdout, STYLE_HEADING, "%14s   %10s %14s  %s", "accesses", "new lines", "stride",
		   "instruction");
	for (size_t i = 0; i < sites; i++)
		print_site(symbols, &profile->sites[i]);
}

static void put_site(struct json_writer *json, struct symbols *symbols,
		     const struct memory_site *site)
{
	json_open_object(json, NULL);
	json_put_address(json, "address", site->address);
	json_put_string(json, "function",
			symbols_function(symbols, site->module, site->offset, NULL)->name);
	json_put_bool(json, "writes", site->is_write);
	json_put_unsigned(json, "accesses", site->accesses);
	json_put_unsigned(json, "bytes", site->bytes);
	json_put_unsigned(json, "new_lines", site->new_lines);
	json_open_array(json, "strides");
	for (size_t i = 0; i < STRIDES_KEPT && site->strides[i].count; i++) {
		json_open_object(json, NULL);
		json_put_signed(json, "bytes", site->strides[i].bytes);
		json_put_unsigned(json, "count", site->strides[i].count);
		json_close_object(json);
	}
	json_close_array(json);
	json_close_object(json);
}

static void put_profile(struct symbols *symbols, const struct memory_profile *profile, size_t sites)
{
	struct json_writer json = {.out = stdout};
	json_open_object(&json, NULL);
	json_put_unsigned(&json, "instructions", profile->instructions);
	json_put_unsigned(&json, "reads", profile->reads);
	json_put_unsigned(&json, "writes", profile->writes);
	json_put_unsigned(&json, "lines", profile->lines);
	json_put_unsigned(&json, "pages", profile->pages);
	json_open_array(&json, "reuses");
	for (size_t i = 0; i < buckets_in_use(profile); i++) {
		json_open_object(&json, NULL);
		json_put_unsigned(&json, "below", lines_of_bucket(i));
		json_put_unsigned(&json, "count", profile->reuses[i]);
		json_close_object(&json);
	}
	json_close_array(&json);
	json_open_array(&json, "sites");
	for (size_t i = 0; i < sites; i++)
		put_site(&json, symbols, &profile->sites[i]);
	json_close_array(&json);
	json_close_object(&json);
}

static struct trail_error *choose_regions(const struct reader *reader, struct regions *out)
{
	struct region_source source = {reader->trail, reader->symbols, &reader->threads};
	struct picking picking = {PICK_ALL, 1, 1};
	struct region_rule rule;
	struct trail_error *error = region_options_rule(reader->arguments, &rule);
	for (size_t i = 0; !error && region_rule_is_empty(&rule) && i < reader->threads.count;
	     i++) {
		struct selection_range range = reader->threads.ranges[i];
		error = regions_add(out,
				    (struct region){.span = {range.stream, range.from, range.to}});
	}
	if (error || region_rule_is_empty(&rule))
		return error;
	region_options_picking(reader->arguments, &picking);
	rule.enough = picking.kind == PICK_FIRST ? picking.number : 0;
	error = regions_list(&source, &rule, out);
	regions_pick(out, picking);
	return error;
}

static struct trail_error *write_plot(const struct reader *reader,
				      const struct memory_request *request, uint64_t instructions)
{
	const char *path = argument_text(reader->arguments, "plot");
	bool by_region = request->plots_by_region;
	FILE *file;
	struct trail_error *error = output_open(path, reader->path, &file);
	if (error)
		return error;
	error = address_plot_write(request->plot, by_region ? "invocations" : "instructions",
				   by_region ? request->regions->count : instructions, file);
	return output_finish(path, file, error);
}

static struct trail_error *read_memory(struct reader *reader)
{
	AUTO_REGIONS struct regions regions = {0};
	struct trail_error *error = reader_require_flow(reader);
	error = error ? error : choose_regions(reader, &regions);
	if (error)
		return error;
	bool by_region = argument_choice(reader->arguments, "by", 0);
	struct address_plot plot = {.columns = by_region && regions.count < PLOT_COLUMNS
						       ? (uint32_t)regions.count
						       : PLOT_COLUMNS};
	struct memory_request request = {reader->trail, &regions,
					 argument_text(reader->arguments, "plot") ? &plot : NULL,
					 by_region, progress_add};
	struct memory_profile profile = {0};
	uint64_t total = 0;
	for (size_t i = 0; i < regions.count; i++)
		total += region_length(regions.items[i].span);
	progress_start("Following accesses", total);
	error = memory_profile_make(&request, &profile);
	progress_stop();
	if (!error && request.plot)
		error = write_plot(reader, &request, profile.instructions);
	size_t sites = argument_number(reader->arguments, "top",
				       reader->json ? SIZE_MAX : SITES_BY_DEFAULT);
	if (!error)
		(reader->json ? put_profile : print_profile)(
			reader->symbols, &profile,
			sites < profile.site_count ? sites : profile.site_count);
	address_plot_release(&plot);
	memory_profile_release(&profile);
	return error;
}

static int run_memory(const struct arguments *arguments)
{
	struct region_rule rule;
	struct trail_error *error = region_options_rule(arguments, &rule);
	if (!error)
		return reader_run(arguments, read_memory);
	int status = usage_error(arguments->command, "%s", trail_error_message(error));
	trail_error_destroy(error);
	return status;
}

static const struct command_option options[] = {
	REGION_OPTIONS,
	{"top", 0, OPTION_NUMBER, "N", .help = "List the N instructions with the most accesses."},
	{"plot", 0, OPTION_PATH, "FILE", .help = "Draw the addresses there, as SVG."},
	{"by", 0, OPTION_CHOICE, "AXIS", (const char *const[]){"time", "invocation", NULL},
	 .help = "What the plot's addresses go against. Time is counted in instructions."},
	{0},
};

const struct command command_memory = {
	.name = "memory",
	.summary = "Show strides, footprint and reuse distances",
	.description = "Follows every load and store of the chosen regions, or else of the whole "
		       "selection, with the instruction that made it.\n"
		       "It needs a trail from `record --state`, whose code it runs, or one from "
		       "QEMU with --data. It gets through a few million accesses a second.",
	.operands = OPERANDS_TRAIL,
	.options = options,
	.examples =
		(const struct command_example[]){
			{"backtrail memory --function multiply --first 1", "For one call."},
			{"backtrail memory --function lookup --plot lookup.svg --by invocation",
			 "Which addresses each call uses."},
			{0},
		},
	.run = run_memory,
};
