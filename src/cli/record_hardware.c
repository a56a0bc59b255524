#include "cli/record_hardware.h"

#include <string.h>

#include "base/array.h"
#include "cli/live_output.h"
#include "record/when.h"

static enum live_source source_of(const struct arguments *arguments)
{
	static const char *const names[] = {
		[LIVE_PT] = "pt", [LIVE_BTS] = "bts", [LIVE_CORESIGHT] = "coresight"};
	const char *name = argument_text(arguments, "source");
	for (size_t i = LIVE_PT; name && i < ARRAY_LENGTH(names); i++)
		if (strcmp(name, names[i]) == 0)
			return (enum live_source)i;
	return LIVE_SAMPLES;
}

bool record_uses_hardware(const struct arguments *arguments)
{
	return source_of(arguments) != LIVE_SAMPLES;
}

static struct trail_error *refuse_native_options(const struct arguments *arguments)
{
	static const char *const native[] = {"state",  "chaos",	  "start", "stop",  "process",
					     "thread", "module",  "stats", "level", "cache",
					     "qemu",   "sysroot", "data",  "gdb"};
	for (size_t i = 0; i < ARRAY_LENGTH(native); i++)
		if (argument_flag(arguments, native[i]))
			return error_new(
				TRAIL_ERROR_ARGUMENT,
				"--%s does not apply to trace hardware, which has --filter and "
				"--ring to record less",
				native[i]);
	return NULL;
}

static struct trail_error *read_snapshots(const struct record_options *options,
					  struct live_snapshots *out)
{
	out->on_crash = out->on_exit = !*options->snapshot_on;
	out->limit = options->snapshot_limit ? options->snapshot_limit : RECORD_SNAPSHOTS_DEFAULT;
	sigemptyset(&out->signals);
	for (char *const *text = options->snapshot_on; *text; text++) {
		struct when when;
		struct trail_error *err = when_parse(*text, &when);
		if (err)
			return error_wrap(err, "--snapshot-on %s", *text);
		if (when.kind == WHEN_CRASH)
			out->on_crash = true;
		else if (when.kind == WHEN_EXIT)
			out->on_exit = true;
		else if (when.kind == WHEN_SIGNAL)
			sigaddset(&out->signals, when.signal);
		else if (when.kind == WHEN_TIME && out->time_count < LIVE_SNAPSHOT_TIMES_MAX)
			out->times[out->time_count++] = when.nanoseconds;
		else
			return error_new(
				TRAIL_ERROR_ARGUMENT,
				"--snapshot-on %s needs --source native; trace hardware takes "
				"crash, exit, signals, and up to %u times",
				*text, LIVE_SNAPSHOT_TIMES_MAX);
	}
	return NULL;
}

struct trail_error *record_with_hardware(const struct arguments *arguments,
					 const struct record_options *options,
					 struct record_outcome *out)
{
	struct live_request request = {
		.source = source_of(arguments),
		.command = options->command,
		.pid = options->pid,
		.timeout = options->timeout,
		.filters = argument_list(arguments, "filter"),
		.ring_bytes = options->ring_bytes,
	};
	struct live_output output = {0};
	struct live_outcome outcome = {.status = RECORD_STATUS_FAILED};
	const char *buffer = argument_text(arguments, "buffer");
	struct trail_error *err = refuse_native_options(arguments);
	if (!err && buffer && !parse_size(buffer, &request.buffer_bytes))
		err = error_new(TRAIL_ERROR_ARGUMENT, "--buffer takes a size, such as 64M");
	err = err ? err : read_snapshots(options, &request.snapshots);
	err = err ? err : live_output_prepare(&output, options->output, &request);
	output.announces = !argument_flag(arguments, "quiet") && !argument_flag(arguments, "json");
	err = err ? err : live_run(&request, &outcome);
	*out = (struct record_outcome){
		.status = outcome.status,
		.path = output.path,
		.instructions = outcome.totals.instructions,
		.bytes = outcome.totals.bytes,
		.gaps = outcome.totals.gaps,
		.snapshots = outcome.snapshots,
		.crashed = outcome.crashed,
	};
	return err;
}
