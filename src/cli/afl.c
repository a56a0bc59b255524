#include "cli/command.h"
#include "cli/terminal.h"
#include "record/fuzzing.h"
#include "record/record.h"

static int run_afl(const struct arguments *arguments)
{
	struct fuzzing_options options = {arguments->operands, argument_text(arguments, "fork-at"),
					  argument_flag(arguments, "libraries")};
	int status;
	print_error(fuzzing_become(&options, &status));
	return status;
}

static const struct command_option options[] = {
	{"fork-at", 0, OPTION_TEXT, "FUNCTION",
	 .help = "Begin each run at this function of the program, so that what comes before it is "
		 "done only once. The default is main, or the entry point of a stripped program."},
	{"libraries", .help = "Count the edges in shared libraries too."},
	{0},
};

const struct command command_afl = {
	.name = "afl",
	.summary = "Give AFL++ edge coverage of a program that was not built for it",
	.description = "Give this to afl-fuzz as its target. It runs the fork server, and counts "
		       "the edges of an ordinary x86-64 program. It writes no trail.\n"
		       "Outside AFL++ it runs the program once, and exits as that does.",
	.operands = OPERANDS_PROGRAM,
	.options = options,
	.examples =
		(const struct command_example[]){
			{"backtrail afl -- ./parser @@",
			 "What follows `afl-fuzz -i seeds -o findings --`."},
			{0},
		},
	.usage_status = RECORD_STATUS_FAILED,
	.run = run_afl,
};
