#include <string.h>

#include "base/cleanup.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/live_output.h"
#include "cli/terminal.h"
#include "record/when.h"

static bool has_branches(const struct perf_event *event)
{
	return event->attr.sample_type & PERF_SAMPLE_BRANCH_STACK;
}

static void print_summary(const struct live_request *request, const struct live_outcome *outcome,
			  const char *path)
{
	const struct import_totals *totals = &outcome->totals;
	print_notice("took %s sample%s, and lost %s", format_count(totals->samples).text,
		     format_plural(totals->samples), format_count(totals->lost_samples).text);
	for (size_t i = 0; i < request->event_count; i++) {
		const struct perf_event *event = &request->events[i];
		print_notice("event %s, period %s%s%s", event->name,
			     format_count(event->attr.sample_period).text,
			     live_event_is_clock(event) ? " ns" : "",
			     has_branches(event) ? ", with branch records" : "");
	}
	print_notice("wrote %s (%s)", path ? path : "standard output",
		     format_size(totals->bytes).text);
}

/* Standard output is the program's. */
static void print_summary_json(const struct live_request *request,
			       const struct live_outcome *outcome, const char *path)
{
	struct json_writer json = {.out = stderr};
	json_open_object(&json, NULL);
	json_put_string(&json, "output", path);
	json_put_unsigned(&json, "samples", outcome->totals.samples);
	json_put_unsigned(&json, "lost", outcome->totals.lost_samples);
	json_put_unsigned(&json, "period", request->events->attr.sample_period);
	json_open_array(&json, "events");
	for (size_t i = 0; i < request->event_count; i++) {
		json_open_object(&json, NULL);
		json_put_string(&json, "name", request->events[i].name);
		json_put_unsigned(&json, "period", request->events[i].attr.sample_period);
		json_put_bool(&json, "branches", has_branches(&request->events[i]));
		json_close_object(&json);
	}
	json_close_array(&json);
	json_put_unsigned(&json, "bytes", outcome->totals.bytes);
	json_put_signed(&json, "status", outcome->status);
	json_close_object(&json);
}

static struct trail_error *choose_events(const struct arguments *arguments,
					 struct live_request *request)
{
	const char *text = argument_text(arguments, "period");
	uint64_t period = 0;
	bool is_time = text && !text_to_number(text, &period);
	if (text && ((is_time && !parse_duration(text, true, &period)) || !period || period >> 63))
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "--period takes a count of events, or a time such as 1ms");
	char *const *names = argument_list(arguments, "event");
	struct trail_error *err = live_choose_events(
		request, is_time && !*names ? (char *[]){"cpu-clock", NULL} : names, period,
		argument_flag(arguments, "kernel"));
	for (size_t i = 0; is_time && !err && i < request->event_count; i++)
		if (!live_event_is_clock(&request->events[i]))
			err = error_new(TRAIL_ERROR_ARGUMENT,
					"%s is no clock, so its --period is a count",
					request->events[i].name);
	return err;
}

static struct trail_error *read_request(const struct arguments *arguments,
					struct live_request *request)
{
	const char *timeout = argument_text(arguments, "timeout");
	uint64_t pid = argument_number(arguments, "pid", 0);
	*request = (struct live_request){.kernel = &live_real_kernel,
					 .command = arguments->operands,
					 .pid = (pid_t)pid,
					 .timeout_ends_program = true};
	if (timeout && !parse_duration(timeout, false, &request->timeout))
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "--timeout takes a time, such as 30s or 500ms");
	if (pid > INT_MAX)
		return error_new(TRAIL_ERROR_ARGUMENT, "--pid takes at most %d", INT_MAX);
	if (!pid == !arguments->operand_count)
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "give a PROGRAM to run, or -p PID to attach to%s",
				 pid ? ", but not both" : "");
	return choose_events(arguments, request);
}

static int run_sample(const struct arguments *arguments)
{
	struct live_request request;
	struct live_output output = {0};
	struct live_outcome outcome = {.status = LIVE_STATUS_FAILED};
	struct trail_error *err = read_request(arguments, &request);
	if (err && trail_error_code(err) == TRAIL_ERROR_ARGUMENT) {
		int status = usage_error(arguments->command, "%s", trail_error_message(err));
		trail_error_destroy(err);
		return status;
	}
	err = err ? err
		  : live_output_prepare(&output, argument_text(arguments, "output"), &request);
	err = err ? err : live_run(&request, &outcome);
	AUTO_FREE char *path = output.path;
	if (err)
		print_error(err);
	else if (argument_flag(arguments, "json"))
		print_summary_json(&request, &outcome, path);
	else if (!argument_flag(arguments, "quiet"))
		print_summary(&request, &outcome, path);
	return outcome.status;
}

static const struct command_option options[] = {
	{"output", 'o', OPTION_PATH, "TRAIL",
	 .help = "Write this file, replacing it. With -, write to standard output, and send the "
		 "program's output to standard error. The default is a new file named after the "
		 "program."},
	{"pid", 'p', OPTION_NUMBER, "PID", .minimum = 1,
	 .help = "Sample this running process, until Ctrl-C, --timeout or its end."},
	{"timeout", 0, OPTION_TEXT, "TIME",
	 .help = "Stop after this long, such as 30s. That ends a PROGRAM, and leaves a PID "
		 "running."},
	{"event", 'e', OPTION_LIST, "NAME",
	 .help = "What to count, by perf's names: cycles, instructions, branch-misses, "
		 "cache-misses, "
		 "cpu-clock, page-faults and others, or rNNN for a raw code. The default is cycles "
		 "where there is a counter for them, and else cpu-clock."},
	{"period", 'c', OPTION_TEXT, "N",
	 .help = "Take a sample every N events, which for a clock are nanoseconds. A time, such as "
		 "1ms, will do too. The default is 250us for a clock."},
	{"kernel",
	 .help = "Also sample the kernel's work for the program. That needs more rights."},
	{"quiet", 'q', .help = "Print only warnings and errors."},
	{"json", .help = "End with a summary in JSON, on standard error."},
	{0},
};

static const struct command_example examples[] = {
	{"backtrail sample -- ./program && backtrail report", "Where a program spends its time."},
	{"backtrail sample -p 4242 --timeout 10s", "Ten seconds of a server."},
	{"backtrail sample --event page-faults --period 1 -- ./program", "Every page fault."},
	{0},
};

const struct command command_sample = {
	.name = "sample",
	.summary = "Profile a program by sampling it, at almost no cost",
	.description =
		"Runs PROGRAM natively, or attaches to a running one, and notes now and then where "
		"each of its threads is, with the threads and processes that they start. Where the "
		"hardware has them, each sample also has the latest branches. `backtrail report` "
		"shows the profile.\n"
		"Exits as `record` does.",
	.operands = OPERANDS_PROGRAM,
	.options = options,
	.examples = examples,
	.usage_status = LIVE_STATUS_FAILED,
	.run = run_sample,
};
