#include "export/cut.h"

#include <errno.h>

#include "base/cleanup.h"
#include "base/json.h"
#include "cli/terminal.h"
#include "cli/trail_output.h"

static void print_result(const struct reader *reader, const struct export_job *job,
			 const struct trail_file *file, uint64_t bytes)
{
	if (trail_info(reader->trail)->parts & TRAIL_PART_STATE)
		print_warning(
			"a cut holds no state, so %s can't be replayed; keep the original for that",
			trail_file_name(file));
	if (!reader->json) {
		if (trail_info(reader->trail)->parts & TRAIL_PART_FLOW)
			print_notice("wrote %s instructions to %s (%s)",
				     format_count(job->instructions).text, trail_file_name(file),
				     format_size(bytes).text);
		else
			print_notice("wrote the threads' samples to %s (%s)", trail_file_name(file),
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
	struct trail_error *error = trail_output_create(reader, "cut", &file);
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
	return trail_output_run(arguments, read_cut);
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
		"unknown in its call stacks. It holds no state, so it can't be replayed.",
	.operands = OPERANDS_TRAIL,
	.options = options,
	.examples = examples,
	.run = run_cut,
};
