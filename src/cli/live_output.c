#include "cli/live_output.h"

#include <errno.h>
#include <string.h>

#include "base/cleanup.h"
#include "cli/terminal.h"
#include "hardware/live_target.h"

static struct trail_error *begin_trail(void *context, int *descriptor, const char **name)
{
	struct live_output *output = context;
	struct trail_error *err =
		output->is_ring ? ring_files_begin(&output->files, &output->draft)
				: trail_file_create(output->output, output->program, &output->file);
	if (err)
		return err;
	*descriptor = output->is_ring ? output->draft.descriptor : output->file.descriptor;
	*name = output->is_ring ? output->files.next_name : trail_file_name(&output->file);
	return NULL;
}

static struct trail_error *end_snapshot(struct live_output *output,
					const struct import_totals *totals, struct trail_error *err)
{
	if (err) {
		ring_files_discard(&output->draft);
		return err;
	}
	free(TAKE(output->path));
	err = ring_files_publish(&output->files, &output->draft, &output->path);
	if (!err && output->announces)
		print_notice("wrote the last %s instructions to %s (%s)",
			     format_count(totals->instructions).text, output->path,
			     format_size(totals->bytes).text);
	return err;
}

static struct trail_error *end_trail(void *context, const struct import_totals *totals,
				     struct trail_error *err)
{
	struct live_output *output = context;
	if (output->is_ring)
		return end_snapshot(output, totals, err);
	if (err && !totals->instructions && !totals->samples) {
		trail_file_discard(&output->file);
		return err;
	}
	output->path = output->file.path;
	if (close(output->file.descriptor) != 0 && !err)
		return error_system(errno, "writing %s", trail_file_name(&output->file));
	return err;
}

static void warn(const char *message)
{
	print_warning("%s", message);
}

struct trail_error *live_output_prepare(struct live_output *output, const char *path,
					struct live_request *request)
{
	AUTO_FREE char *attached = request->pid ? live_program_path(request) : NULL;
	const char *program = request->pid ? attached : request->command[0];
	*output = (struct live_output){.output = path, .is_ring = request->ring_bytes != 0};
	snprintf(output->program, sizeof(output->program), "%s", program ? program : "process");
	request->context = output;
	request->begin_trail = begin_trail;
	request->end_trail = end_trail;
	request->warn = warn;
	request->kernel = &live_real_kernel;
	request->output_to_stderr = path && strcmp(path, "-") == 0;
	return output->is_ring ? ring_files_prepare(path, output->program, &output->files) : NULL;
}
