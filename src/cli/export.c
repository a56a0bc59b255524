#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/json.h"
#include "base/text.h"
#include "cli/output_file.h"
#include "cli/reader.h"
#include "cli/terminal.h"
#include "export/data_traces.h"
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
	struct trail_error *(*check)(const struct trail *trail); /* before the output is touched */
	bool needs_path; /* it writes to the job's `path` itself, which is an empty file by then */
	bool takes_samples; /* or else a trail without flow is refused */
	bool is_text;
};

/* A line for each format: its name, then the members of its struct format. */
#define FORMATS(X) \
	X("addresses", .write = export_addresses) \
	X("tfile", .write = export_tfile, .check = export_tfile_check) \
	X("pt", .write = export_pt) \
	X("sqlite", .write = export_sqlite, .needs_path = true, .takes_samples = true) \
	X("accesses", .write = export_accesses) \
	X("champsim", .write = export_champsim) \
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

static struct trail_error *read_export(struct reader *reader)
{
	const struct format *format = format_of(reader->arguments);
	struct export_job job = {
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
	};
	struct trail_error *error = format->takes_samples ? NULL : reader_require_flow(reader);
	if (!error && format->check)
		error = format->check(job.trail);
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
	return reader_run(arguments, read_export);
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
	{"interval", 0, OPTION_NUMBER, "N", .minimum = 1,
	 .help = "For bbv: the instructions in each vector. The default is as for `extract "
		 "--auto`."},
	{0},
};

static const struct command_example examples[] = {
	{"backtrail export --format addresses -o run.bin", "Every executed address."},
	{"backtrail export --format addresses --to 1:11 | od -An -tx8", "The first ten, as text."},
	{"backtrail export --format tfile -o run.tf", "Saved tracepoint frames, for GDB."},
	{0},
};

const struct command command_export = {
	.name = "export",
	.summary = "Write a trail in a format for other tools",
	.description =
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
	.options = options,
	.examples = examples,
	.run = run_export,
};
