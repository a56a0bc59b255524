#include "export/cut.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/reader.h"
#include "cli/terminal.h"
#include "record/trail_file.h"

static bool is_standard_output(const char *output)
{
	return output && strcmp(output, "-") == 0;
}

static bool is_same_file(const char *output, const char *input)
{
	struct stat ours;
	struct stat theirs;
	int result = is_standard_output(output) ? fstat(STDOUT_FILENO, &ours) : stat(output, &ours);
	return result == 0 && stat(input, &theirs) == 0 && ours.st_dev == theirs.st_dev &&
	       ours.st_ino == theirs.st_ino;
}

static struct trail_error *create_output(const struct reader *reader, struct trail_file *out)
{
	const char *output = argument_text(reader->arguments, "output");
	if (output && is_same_file(output, reader->path))
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "%s is the trail itself; name another file with -o",
				 is_standard_output(output) ? "standard output" : output);
	const char *name = text_base_name(reader->path);
	char stem[NAME_MAX];
	snprintf(stem, sizeof(stem), "%.*s-cut", (int)trail_file_stem_length(name), name);
	return trail_file_create(output, stem, out);
}

static void print_result(const struct reader *reader, const struct export_job *job,
			 const struct trail_file *file, uint64_t bytes)
{
	if (!reader->json) {
		print_notice("wrote %s instructions to %s (%s)",
			     format_count(job->instructions).text, trail_file_name(file),
			     format_size(bytes).text);
		return;
	}
	struct json_writer json = {.out = stdout};
	json_open_object(&json, NULL);
	json_put_string(&json, "output", file->path);
	json_put_unsigned(&json, "instructions", job->instructions);
	json_put_unsigned(&json, "streams", job->selection->count);
	json_put_unsigned(&json, "bytes", bytes);
	json_close_object(&json);
}

static struct trail_error *read_cut(struct reader *reader)
{
	struct trail_file file = {.descriptor = -1};
	struct trail_error *error = create_output(reader, &file);
	if (error)
		return error;
	struct export_job job = {
		.trail = reader->trail,
		.selection = &reader->selection,
		.context = reader,
		.damage = reader_take_damage,
		.progress = progress_add,
	};
	uint64_t bytes = 0;
	progress_start("Cutting", reader_selected_length(reader));
	error = cut_write(&job, file.descriptor, trail_file_name(&file), &bytes);
	progress_stop();
	if (error) {
		trail_file_discard(&file);
		return error;
	}
	if (close(file.descriptor) < 0)
		error = error_system(errno, "writing %s", trail_file_name(&file));
	else
		print_result(reader, &job, &file, bytes);
	free(file.path);
	return error;
}

static int run_cut(const struct arguments *arguments)
{
	if (is_standard_output(argument_text(arguments, "output")) &&
	    argument_flag(arguments, "json"))
		return usage_error(arguments->command,
				   "--json prints a summary on standard output, "
				   "so the trail can't go there too");
	return reader_run(arguments, read_cut);
}

static const struct command_option options[] = {
	{.name = "output",
	 .letter = 'o',
	 .kind = OPTION_PATH,
	 .value = "TRAIL",
	 .help = "Write this file, replacing it; - is standard output. The default is a new file, "
		 "NAME-cut.trail."},
	{0},
};

static const struct command_example examples[] = {
	{"backtrail cut --from 1:5000000 --to 1:6000000 -o slow.trail",
	 "Keep a million instructions."},
	{"backtrail cut --stream 2,5 server.trail", "Keep two threads, in server-cut.trail."},
	{0},
};

const struct command command_cut = {
	.name = "cut",
	.summary = "Write a range, or chosen streams, as a new trail",
	.description =
		"The new trail keeps the positions, times and events of what was chosen, and "
		"only the code that ran there. Calls that were made before its start are "
		"unknown in its call stacks.",
	.operands = OPERANDS_TRAIL,
	.options = options,
	.examples = examples,
	.run = run_cut,
};
