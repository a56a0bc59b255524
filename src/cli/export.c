#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/json.h"
#include "cli/reader.h"
#include "cli/terminal.h"
#include "export/export.h"

enum {
	FORMAT_ADDRESSES,
	FORMAT_TFILE
};
static const char *const formats[] = {"addresses", "tfile", "pt", NULL};
static struct trail_error *(*const exporters[])(struct export_job *) = {export_addresses,
									export_tfile, export_pt};

/* NULL for standard output. */
static const char *output_path(const struct arguments *arguments)
{
	const char *path = argument_text(arguments, "output");
	return path && strcmp(path, "-") != 0 ? path : NULL;
}

static struct trail_error *open_output(const char *path, const char *trail_path, FILE **out)
{
	struct stat output;
	struct stat trail;
	if (stat(path, &output) == 0 && stat(trail_path, &trail) == 0 &&
	    output.st_dev == trail.st_dev && output.st_ino == trail.st_ino)
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "%s is the trail itself; name another file with -o", path);

	/* It tells as much of the program as the trail does. */
	int descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	if (descriptor < 0)
		return error_system(errno, "can't create %s", path);
	*out = fdopen(descriptor, "w");
	if (*out)
		return NULL;
	close(descriptor);
	return error_no_memory();
}

static struct trail_error *close_output(const char *path, FILE *out)
{
	int cause = errno;
	bool failed = ferror(out);
	if (fclose(out))
		return error_system(errno, "can't write %s", path);
	return failed ? error_system(cause ? cause : EIO, "can't write %s", path) : NULL;
}

static struct trail_error *read_export(struct reader *reader)
{
	const char *path = output_path(reader->arguments);
	size_t format = argument_choice(reader->arguments, "format", 0);
	struct export_job job = {
		.trail = reader->trail,
		.selection = &reader->selection,
		.out = stdout,
		.context = reader,
		.damage = reader_take_damage,
		.progress = progress_add,
		.warn = print_warning,
	};
	struct trail_error *error = format == FORMAT_TFILE ? export_tfile_check(job.trail) : NULL;
	if (!error && path)
		error = open_output(path, reader->path, &job.out);
	if (error)
		return error;

	progress_start("Exporting", reader_selected_length(reader));
	error = exporters[format](&job);
	struct trail_error *unwritten = path ? close_output(path, job.out) : NULL;
	progress_stop();
	if (error || unwritten) {
		trail_error_destroy(error ? unwritten : NULL);
		return error ? error : unwritten;
	}

	if (reader->json) {
		struct json_writer json = {.out = stdout};
		json_open_object(&json, NULL);
		json_put_string(&json, "format", formats[format]);
		json_put_string(&json, "output", path);
		json_put_unsigned(&json, "instructions", job.instructions);
		if (format == FORMAT_TFILE)
			json_put_unsigned(&json, "frames", job.frames);
		json_close_object(&json);
	}
	return NULL;
}

static int run_export(const struct arguments *arguments)
{
	const struct command *command = arguments->command;
	if (!argument_text(arguments, "format"))
		return usage_error(command, "name a format, as in --format addresses");
	if (!output_path(arguments) && argument_flag(arguments, "json"))
		return usage_error(command, "--json prints a summary on standard output, so the "
					    "export needs -o FILE");
	if (!argument_text(arguments, "output") && isatty(STDOUT_FILENO))
		return usage_error(command,
				   "the export is binary; name a file with -o, or use a pipe");
	return reader_run(arguments, read_export);
}

static const struct command_option options[] = {
	{.name = "format",
	 .kind = OPTION_CHOICE,
	 .value = "NAME",
	 .choices = formats,
	 .help = "What to write. It is required."},
	{.name = "output",
	 .letter = 'o',
	 .kind = OPTION_PATH,
	 .value = "FILE",
	 .help = "Write to FILE, replacing it. The default is standard output, as is -."},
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
		"were saved in the trail, for GDB's `target tfile`.",
	.operands = OPERANDS_TRAIL,
	.options = options,
	.examples = examples,
	.run = run_export,
};
