#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/json.h"
#include "base/text.h"
#include "cli/output_file.h"
#include "cli/reader_list.h"
#include "cli/terminal.h"
#include "export/data_traces.h"
#include "export/sum.h"
#include "export/timeline.h"
#include "extract/simpoint_files.h"

/* NULL for standard output. */
static const char *output_path(const struct arguments *arguments)
{
	const char *path = argument_text(arguments, "output");
	return path && strcmp(path, "-") != 0 ? path : NULL;
}

/* The phases go beside the vectors, in files with other endings. */
static struct trail_error *export_bbv(struct export_job *job)
{
	const struct reader *reader = job->context;
	const char *path = output_path(reader->arguments);
	const char *dot = path ? strrchr(text_base_name(path), '.') : NULL;
	int stem = path ? (int)(dot ? (size_t)(dot - path) : strlen(path)) : 0;
	char points[PATH_MAX + 16], weights[PATH_MAX + 16];
	snprintf(points, sizeof(points), "%.*s.simpoints", stem, path ? path : "");
	snprintf(weights, sizeof(weights), "%.*s.weights", stem, path ? path : "");
	struct simpoint_files files = {job->out, NULL, NULL};
	struct region_source source = {reader->trail, reader->symbols, &reader->threads};
	struct trail_error *error = path ? output_open(points, reader->path, &files.points) : NULL;
	error = error || !path ? error : output_open(weights, reader->path, &files.weights);
	if (!error)
		error = simpoint_files_write(&source,
					     argument_number(reader->arguments, "interval", 0),
					     &files, job->progress);
	job->instructions = reader_selected_length(reader);
	error = files.points ? output_finish(points, files.points, error) : error;
	return files.weights ? output_finish(weights, files.weights, error) : error;
}

struct format {
	struct trail_error *(*write)(struct export_job *job);
	const struct sum_format *sum; /* in its place, for one that takes several trails */
	/* Its size in bytes, from a pass over the trail or else by a rule of thumb. */
	struct trail_error *(*measure)(const struct export_job *job, uint64_t *out);
	uint64_t bytes_per_instruction;
	struct trail_error *(*check)(const struct trail *trail); /* before the output is touched */
	bool needs_path; /* it writes to the job's `path` itself, which is an empty file by then */
	bool takes_samples; /* or else a trail without flow is refused */
	bool is_text;
	bool takes_modules;
};

/* A line for each format: its name, then the members of its struct format. */
#define FORMATS(X) \
	X("addresses", .write = export_addresses, .bytes_per_instruction = 8) \
	X("tfile", .write = export_tfile, .check = export_tfile_check) \
	X("pt", .write = export_pt) \
	X("sqlite", .write = export_sqlite, .needs_path = true, .takes_samples = true) \
	X("accesses", .write = export_accesses, .bytes_per_instruction = 18) \
	X("champsim", .write = export_champsim, .bytes_per_instruction = 64) \
	X("perfetto", .write = export_perfetto, .measure = export_perfetto_size, \
	  .takes_samples = true) \
	X("chrome", .write = export_chrome, .measure = export_chrome_size, .takes_samples = true, \
	  .is_text = true) \
	X("folded", .sum = &sum_folded, .is_text = true) \
	X("callgrind", .sum = &sum_callgrind, .is_text = true) \
	X("lcov", .sum = &sum_lcov, .is_text = true, .takes_modules = true) \
	X("drcov", .sum = &sum_drcov, .takes_modules = true) \
	X("autofdo", .sum = &sum_autofdo, .is_text = true, .takes_modules = true) \
	X("autofdo-gcc", .sum = &sum_autofdo_gcc, .takes_modules = true) \
	X("bolt", .sum = &sum_bolt, .is_text = true, .takes_modules = true) \
	X("bbv", .write = export_bbv)

#define NAME_OF(name, ...) name,
#define ENTRY_OF(name, ...) {__VA_ARGS__},
static const char *const format_names[] = {FORMATS(NAME_OF) NULL};
static const struct format formats[] = {FORMATS(ENTRY_OF)};

static const struct format *format_of(const struct arguments *arguments)
{
	return &formats[argument_choice(arguments, "format", 0)];
}

static void print_summary(const struct format *format, const struct export_job *job)
{
	struct json_writer json = {.out = stdout};
	json_open_object(&json, NULL);
	json_put_string(&json, "format", format_names[format - formats]);
	json_put_string(&json, "output", job->path);
	json_put_unsigned(&json, "instructions", job->instructions);
	if (format->write == export_tfile)
		json_put_unsigned(&json, "frames", job->frames);
	json_close_object(&json);
}

static struct export_job job_for(struct reader *reader)
{
	return (struct export_job){
		.trail = reader->trail,
		.symbols = reader->symbols,
		.selection = &reader->selection,
		.threads = &reader->threads,
		.out = stdout,
		.path = output_path(reader->arguments),
		.context = reader,
		.damage = reader_take_damage,
		.progress = progress_add,
		.warn = print_warning,
		.narrowed = reader->narrowed,
		.modules = argument_list(reader->arguments, "module"),
		.shortest_call = argument_number(reader->arguments, "min-instructions", 0),
	};
}

/* How to keep the export to about a tenth of what is enormous. */
static void suggest_range(const struct export_job *job, uint64_t size, char *text, size_t room)
{
	const struct selection_range *longest = NULL;
	for (size_t i = 0; i < job->selection->count; i++) {
		const struct selection_range *range = &job->selection->ranges[i];
		if (!longest || range->to - range->from > longest->to - longest->from)
			longest = range;
	}
	if (!longest || export_is_sampled(job)) {
		snprintf(text, room, "choose a thread with --tid");
		return;
	}
	uint64_t length = export_selected_length(job) / (size / (EXPORT_ENORMOUS / 10)) + 1;
	uint64_t from = longest->to - longest->from > length ? longest->to - length : longest->from;
	snprintf(text, room, "choose a range, such as --from %s --to %s",
		 format_position((struct trail_position){longest->stream, from}).text,
		 format_position((struct trail_position){longest->stream, longest->to}).text);
}

/* No viewer opens an enormous timeline, so that takes --force. The others only get a notice. */
static struct trail_error *announce_size(const struct reader *reader, const struct export_job *job,
					 uint64_t size)
{
	char advice[160];
	if (size <= EXPORT_ENORMOUS)
		return NULL;
	suggest_range(job, size, advice, sizeof(advice));
	if (format_of(reader->arguments)->measure && !argument_flag(reader->arguments, "force"))
		return error_new(TRAIL_ERROR_RANGE,
				 "this export would be about %s; %s, leave out short calls with "
				 "--min-instructions 10000, or add --force",
				 format_size(size).text, advice);
	print_notice("this export will be about %s; for less, %s", format_size(size).text, advice);
	return NULL;
}

static struct trail_error *check_size(struct reader *reader, const struct export_job *job)
{
	const struct format *format = format_of(reader->arguments);
	uint64_t size = format->bytes_per_instruction * export_selected_length(job);
	struct trail_error *error = NULL;
	if (format->measure) {
		progress_start("Measuring", export_selected_length(job));
		error = format->measure(job, &size);
		progress_stop();
	}
	return error ? error : announce_size(reader, job, size);
}

static struct trail_error *read_export(struct reader *reader)
{
	const struct format *format = format_of(reader->arguments);
	struct export_job job = job_for(reader);
	struct trail_error *error = format->takes_samples ? NULL : reader_require_flow(reader);
	if (!error && format->check)
		error = format->check(job.trail);
	if (!error)
		error = check_size(reader, &job);
	if (!error && job.path)
		error = output_open(job.path, reader->path, &job.out);
	if (error)
		return error;

	progress_start("Exporting", reader_selected_length(reader));
	error = format->write(&job);
	if (job.path)
		error = output_finish(job.path, job.out, error);
	progress_stop();
	if (!error && reader->json)
		print_summary(format, &job);
	return error;
}

/* The trails are read one at a time, each as if it were the only operand. */
struct summing {
	struct arguments arguments; /* first, so that a reader leads back here */
	struct summing *self;
	struct sum sum;
	uint64_t instructions;
	bool is_last;
	bool was_added;
};

static struct trail_error *write_sum(struct reader *reader, struct export_job *job, struct sum *sum)
{
	const struct format *format = format_of(reader->arguments);
	struct trail_error *error = sum_close(sum, format->sum, job);
	if (!error && format->sum->size)
		error = announce_size(reader, job, format->sum->size(sum));
	if (!error && job->path)
		error = output_open(job->path, reader->path, &job->out);
	if (error)
		return error;
	error = format->sum->write(sum, job->out);
	if (job->path)
		error = output_finish(job->path, job->out, error);
	if (!error && reader->json)
		print_summary(format, job);
	return error;
}

static struct trail_error *read_into_sum(struct reader *reader)
{
	struct summing *summing = ((const struct summing *)reader->arguments)->self;
	struct export_job job = job_for(reader);
	job.instructions = summing->instructions;
	progress_start("Exporting", reader_selected_length(reader));
	struct trail_error *error = sum_add(&summing->sum, format_of(reader->arguments)->sum, &job);
	progress_stop();
	summing->instructions = job.instructions;
	summing->was_added = !error;
	return error || !summing->is_last ? error : write_sum(reader, &job, &summing->sum);
}

static int sum_trails(const struct arguments *arguments)
{
	AUTO_TRAIL_LIST struct trail_list trails = {0};
	struct trail_error *error = trail_list_add(&trails, arguments->operands);
	for (size_t i = 0; !error && output_path(arguments) && i < trails.count; i++)
		error = output_check(output_path(arguments), trails.paths[i]);
	if (error)
		return print_error(error);

	struct summing summing = {*arguments, .self = &summing};
	int status = EXIT_SUCCESS;
	for (size_t i = 0; !summing.is_last && (!i || summing.was_added); i++) {
		char *operands[] = {i < trails.count ? trails.paths[i] : NULL, NULL};
		summing.arguments.operands = operands;
		summing.is_last = i + 1 >= trails.count;
		summing.was_added = false;
		int own = reader_run(&summing.arguments, read_into_sum);
		status = own ? own : status;
	}
	sum_release(&summing.sum);
	return status;
}

static int run_export(const struct arguments *arguments)
{
	const struct command *command = arguments->command;
	if (!argument_text(arguments, "format"))
		return usage_error(command, "name a format, as in --format addresses");
	if (!output_path(arguments) && argument_flag(arguments, "json"))
		return usage_error(command, "--json prints a summary on standard output, so the "
					    "export needs -o FILE");
	const struct format *format = format_of(arguments);
	if (format->needs_path && !output_path(arguments))
		return usage_error(command, "this format can't go to a pipe; name a file with -o");
	if (!format->is_text && !argument_text(arguments, "output") && isatty(STDOUT_FILENO))
		return usage_error(command,
				   "the export is binary; name a file with -o, or use a pipe");
	const char *name = format_names[format - formats];
	/* It may come from BACKTRAIL_MODULE, and be meant for `record`. */
	if (!format->takes_modules && argument_text(arguments, "module"))
		print_warning("%s has every module, whatever --module says", name);
	if (!format->measure && argument_text(arguments, "min-instructions"))
		return usage_error(command, "--min-instructions is for perfetto and chrome");
	if (!format->sum && arguments->operand_count > 1)
		return usage_error(command, "unexpected argument '%s': %s is of one trail",
				   arguments->operands[1], name);
	return format->sum ? sum_trails(arguments) : reader_run(arguments, read_export);
}

static const struct command_option options[] = {
	{.name = "format",
	 .kind = OPTION_CHOICE,
	 .value = "NAME",
	 .choices = format_names,
	 .help = "What to write. It is required."},
	{.name = "output",
	 .letter = 'o',
	 .kind = OPTION_PATH,
	 .value = "FILE",
	 .help = "Write to FILE, replacing it. The default is standard output, as is -."},
	{"module", 0, OPTION_LIST, "NAMES",
	 .help = "For coverage and compiler feedback: only these files, by name or shell pattern. "
		 "Without it, only drcov has the system's libraries."},
	{"min-instructions", 0, OPTION_NUMBER, "N",
	 .help = "For a timeline: leave out shorter calls, unless an event falls in them."},
	{"force", .help = "Write a timeline even if it is over 1 GB."},
	{"interval", 0, OPTION_NUMBER, "N", .minimum = 1,
	 .help = "For bbv: the instructions in each vector. The default is as for `extract "
		 "--auto`."},
	{0},
};

static const struct command_example examples[] = {
	{"backtrail export --format perfetto -o run.pftrace", "Every call, for Perfetto."},
	{"backtrail export --format lcov -o all.info trails/", "The coverage of many runs."},
	{"backtrail export --format autofdo -o app.prof", "For clang -fprofile-sample-use."},
	{"backtrail export --format addresses -o run.bin", "Every executed address."},
	{"backtrail export --format addresses --to 1:11 | od -An -tx8", "The first ten, as text."},
	{"backtrail export --format tfile -o run.tf", "Saved tracepoint frames, for GDB."},
	{0},
};

const struct command command_export = {
	.name = "export",
	.summary = "Write a trail in a format for other tools",
	.description =
		"`perfetto` and `chrome` are timelines of calls and events. `folded` and "
		"`callgrind` "
		"are profiles, and `lcov` and `drcov` are coverage. `autofdo`, `autofdo-gcc` and "
		"`bolt` are feedback for clang, GCC and llvm-bolt. Profiles, coverage and feedback "
		"add up any number of trails, or folders of them.\n"
		"The format `addresses` is each executed instruction's address as a "
		"little-endian 64-bit word, stream after stream. Nothing in it marks a gap "
		"or the end of a stream. The format `pt` is the perf.data that Intel PT would "
		"have made of the run, on two CPUs. The format `tfile` is the tracepoint frames "
		"that "
		"were saved in the trail, for GDB's `target tfile`.\n"
		"`accesses` is a line for each load and store, and `champsim` is a trace for that "
		"simulator. `bbv` is SimPoint's block vectors; with -o, the phases go beside "
		"them, in .simpoints and .weights.",
	.operands = OPERANDS_TRAIL,
	.counts_operands = true,
	.synopsis = "--format NAME [OPTION]... [TRAIL]...",
	.options = options,
	.examples = examples,
	.run = run_export,
};
