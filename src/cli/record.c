#include "record/record.h"

#include "base/cleanup.h"
#include "cli/command.h"
#include "cli/crash_view.h"
#include "cli/terminal.h"

static void notify(const char *message)
{
	print_notice("%s", message);
}

static void print_summary(const struct record_outcome *outcome)
{
	print_notice("recorded %s instructions in %s (%s)",
		     format_count(outcome->instructions).text,
		     outcome->path ? outcome->path : "standard output",
		     format_size(outcome->bytes).text);
	if (outcome->gaps)
		print_notice("the trail has %s gap%s; `backtrail info` says where and why",
			     format_count(outcome->gaps).text, outcome->gaps == 1 ? "" : "s");
}

static int run(const struct arguments *arguments)
{
	struct record_options options = {
		.command = arguments->operands,
		.output = argument_text(arguments, "output"),
		.cache_bytes = argument_number(arguments, "cache", 0) << 20,
		.level = argument_choice(arguments, "level", RECORD_LEVEL_WRITE),
		.notify = notify,
	};
	struct record_outcome outcome;
	struct trail_error *err = record_run(&options, &outcome);
	AUTO_FREE char *path = outcome.path;
	if (err) {
		print_error(err);
	} else if (!argument_flag(arguments, "quiet")) {
		if (outcome.crashed && path)
			crash_print_short(path);
		print_summary(&outcome);
	}
	return outcome.status;
}

const struct command command_record = {
	.name = "record",
	.summary = "Run a program and record every instruction that it executes",
	.description =
		"Runs PROGRAM unmodified, and records all its threads and the processes that they "
		"start. If it dies of a signal, prints the true call stack.\n"
		"Exits as the program did, with 128 plus the signal if one killed it; with 125 if "
		"recording failed, 126 if PROGRAM can't be run, and 127 if it was not found.",
	.operands = OPERANDS_PROGRAM,
	.options =
		(const struct command_option[]){
			{.name = "output",
			 .letter = 'o',
			 .kind = OPTION_PATH,
			 .value = "TRAIL",
			 .help = "Write this file, replacing it. With -, write to standard output, "
				 "and send the program's output to standard error. The default is "
				 "a "
				 "new file named after the program."},
			{.name = "quiet", .letter = 'q', .help = "Print only warnings and errors."},
			{.name = "cache",
			 .kind = OPTION_NUMBER,
			 .value = "MB",
			 .minimum = 1,
			 .help = "The most translated code to keep in each process. The default is "
				 "96."},
			{.name = "level",
			 .kind = OPTION_CHOICE,
			 .value = "STEP",
			 .choices = (const char *const[]){"write", "compress", "log", "translate",
							  NULL},
			 .help = "Stop at this step, to measure what each costs. Only the default, "
				 "write, makes a trail."},
			{0},
		},
	.examples =
		(const struct command_example[]){
			{"backtrail record -- ./crashy", "Record into crashy.trail."},
			{"backtrail record -o build.trail -- make -j2",
			 "Record a whole tree of processes."},
			{0},
		},
	.usage_status = RECORD_STATUS_FAILED,
	.run = run,
};
