#include "record/record.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "base/cleanup.h"
#include "cli/command.h"
#include "cli/crash_search.h"
#include "cli/crash_view.h"
#include "cli/record_costs.h"
#include "cli/record_hardware.h"
#include "cli/record_summary.h"
#include "cli/ring_options.h"
#include "cli/terminal.h"
#include "gdb/user_server.h"
#include "qemu/user_record.h"
#include "record/when.h"

#define CACHE_MEGABYTES_MAX 1024

static void notify(const char *message)
{
	print_notice("%s", message);
}

/* Returns a complaint, or NULL. */
static const char *read_quantities(const struct arguments *arguments,
				   struct record_options *options)
{
	const char *timeout = argument_text(arguments, "timeout");
	uint64_t cache = argument_number(arguments, "cache", 0);
	uint64_t pid = argument_number(arguments, "pid", 0);
	if (timeout && !parse_duration(timeout, false, &options->timeout))
		return "--timeout takes a time, such as 30s or 500ms";
	if (cache > CACHE_MEGABYTES_MAX)
		return "--cache takes at most 1024, since translated code must lie within 2 GB";
	if (pid > INT_MAX)
		return "--pid takes at most 2147483647";
	if (pid && arguments->operand_count)
		return "give a PROGRAM to run, or -p PID to attach to, but not both";
	if (!pid && !arguments->operand_count)
		return "give a PROGRAM to run, or -p PID to attach to";
	options->cache_bytes = cache << 20;
	options->pid = (int)pid;
	return ring_options_read(arguments, options);
}

/* Returns a complaint, or NULL. */
static const char *read_state_options(const struct arguments *arguments,
				      struct record_options *options)
{
	bool has_chaos = argument_flag(arguments, "chaos");
	options->logs_state = has_chaos || argument_flag(arguments, "state");
	if (argument_flag(arguments, "seed") && !has_chaos)
		return "--seed needs --chaos";
	if (options->logs_state && options->ring_bytes)
		return "--state can't be used with --ring yet, since replay starts from the "
		       "beginning; use one or the other";
	if (options->logs_state && (*options->start || *options->stop || *options->processes ||
				    *options->threads || argument_flag(arguments, "module")))
		return "--state needs every instruction, so it can't be used with --start, --stop, "
		       "--process, --thread or --module; attach with -p to start late";
	if (options->logs_state && options->level >= RECORD_LEVEL_LOG)
		return "--state needs --level write or compress";
	if (!has_chaos)
		return NULL;
	uint64_t seed = argument_number(arguments, "seed", arc4random());
	options->chaos_seed = seed + 1 ? seed + 1 : 1;
	if (!argument_flag(arguments, "seed") && !argument_flag(arguments, "quiet"))
		print_notice("scheduling with --seed %" PRIu64, seed);
	return NULL;
}

static int finish_stats(FILE *file, const char *path, const struct record_outcome *outcome)
{
	const char *extension = strrchr(path, '.');
	if (outcome->costs.elapsed && extension && strcmp(extension, ".json") == 0)
		record_costs_print_json(file, outcome);
	else if (outcome->costs.elapsed)
		record_costs_print(file, outcome);
	if (file == stderr || fclose(file) == 0)
		return outcome->status;
	print_error(error_system(errno, "can't write %s", path));
	return RECORD_STATUS_FAILED;
}

enum source {
	SOURCE_NATIVE,
	SOURCE_QEMU,
	SOURCE_ANY,
};

static struct trail_error *record_from_source(const struct arguments *arguments,
					      const struct record_options *options,
					      struct record_outcome *out)
{
	if (record_uses_hardware(arguments))
		return record_with_hardware(arguments, options, out);
	struct user_options user = {
		.qemu = argument_text(arguments, "qemu"),
		.sysroot = argument_text(arguments, "sysroot"),
		.logs_data = argument_flag(arguments, "data"),
	};
	enum source source = argument_choice(arguments, "source", SOURCE_ANY);
	if (source == SOURCE_ANY && !options->pid && user_record_is_needed(options->command))
		source = SOURCE_QEMU;
	const char *address = argument_text(arguments, "gdb");
	*out = (struct record_outcome){.status = RECORD_STATUS_FAILED};
	if (source != SOURCE_QEMU && (user.logs_data || address))
		return error_new(
			TRAIL_ERROR_ARGUMENT,
			"--data and --gdb need --source qemu; natively, --state gives every "
			"value, and `backtrail gdbserver` serves GDB");
	if (source != SOURCE_QEMU)
		return record_run(options, out);

	struct user_server server = {0};
	struct trail_error *err = address ? user_server_create(address, notify, &server) : NULL;
	if (err)
		return err;
	if (address) {
		user.debugger = &server.debugger;
		record_announce_gdb(stub_server_listener(server.server), "the program waits",
				    argument_flag(arguments, "quiet"));
	}
	err = user_record_run(options, &user, out);
	user_server_release(&server);
	return err;
}

static int run(const struct arguments *arguments)
{
	const char *stats = argument_text(arguments, "stats");
	struct record_options options = {
		.command = arguments->operands,
		.output = argument_text(arguments, "output"),
		.level = argument_choice(arguments, "level", RECORD_LEVEL_WRITE),
		.times_all =
			argument_flag(arguments, "timing") && !*argument_list(arguments, "timing"),
		.measures_costs = stats != NULL,
		.start = argument_list(arguments, "start"),
		.stop = argument_list(arguments, "stop"),
		.snapshot_on = argument_list(arguments, "snapshot-on"),
		.timed_functions = argument_list(arguments, "timing"),
		.processes = argument_list(arguments, "process"),
		.threads = argument_list(arguments, "thread"),
		.modules = argument_list(arguments, "module"),
		.notify = notify,
	};
	const char *complaint = read_quantities(arguments, &options);
	complaint = complaint ? complaint : read_state_options(arguments, &options);
	if (!record_uses_hardware(arguments) &&
	    (argument_flag(arguments, "filter") || argument_flag(arguments, "buffer")))
		complaint = "--filter and --buffer are for trace hardware, such as --source pt";
	if (complaint)
		return usage_error(arguments->command, "%s", complaint);
	FILE *stats_file = stats && *stats ? fopen(stats, "we") : stderr;
	if (!stats_file) {
		print_error(error_system(errno, "can't create %s", stats));
		return RECORD_STATUS_FAILED;
	}

	bool seeks_cause = options.logs_state && options.level == RECORD_LEVEL_WRITE &&
			   !argument_flag(arguments, "no-cause");
	if (seeks_cause && options.output && strcmp(options.output, "-") == 0)
		options.copy = crash_search_open_copy();
	struct record_outcome outcome;
	struct trail_error *err = record_from_source(arguments, &options, &outcome);
	AUTO_FREE char *path = outcome.path;
	if (!err && seeks_cause)
		crash_search(path, options.copy);
	if (argument_flag(arguments, "json")) {
		record_print_summary_json(&outcome, err);
		trail_error_destroy(err);
	} else if (err) {
		print_error(err);
	} else if (!argument_flag(arguments, "quiet")) {
		if (outcome.crashed && path)
			crash_print_short(path);
		record_print_summary(&options, &outcome);
	}
	return stats ? finish_stats(stats_file, stats, &outcome) : outcome.status;
}

static const struct command_option option_table[] = {
	{"output", 'o', OPTION_PATH, "TRAIL",
	 .help = "Write this file, replacing it. With -, write to standard output, and send the "
		 "program's output to standard error. The default is a new file named after the "
		 "program."},
	{"quiet", 'q', .help = "Print only warnings and errors."},
	{"json", .help = "End with a summary in JSON, on standard error."},
	{"pid", 'p', OPTION_NUMBER, "PID", .minimum = 1,
	 .help = "Attach to this running process, until Ctrl-C, --timeout or its end."},
	{"timeout", 0, OPTION_TEXT, "TIME",
	 .help = "Detach after this long, such as 30s, and leave the program running natively."},
	{"source", 0, OPTION_CHOICE, "NAME",
	 (const char *const[]){"native", "qemu", "pt", "bts", "coresight", NULL},
	 .help = "What runs the program. The default is native for x86-64, and qemu for other "
		 "instruction sets. The rest are trace hardware: Intel PT, BTS and Arm CoreSight."},
	{"filter", 0, OPTION_LIST, "CODE",
	 .help = "With trace hardware, record only this: a FUNCTION of the program, a ./FILE, "
		 "FUNCTION@FILE, or START/SIZE@FILE in the file's offsets."},
	{"buffer", 0, OPTION_TEXT, "SIZE",
	 .help = "With trace hardware, the kernel's buffer for each CPU. The default is 16M."},
	{"qemu", 0, OPTION_PATH, "PROGRAM",
	 .help = "Use this build of qemu-user, not the one on the PATH."},
	{"sysroot", 0, OPTION_PATH, "DIR",
	 .help = "Under QEMU, take the program's libraries from this folder. By default it is "
		 "searched for."},
	{"gdb", 0, OPTION_TEXT, "ADDRESS",
	 .help = "Under QEMU, wait for GDB at this port, HOST:PORT or Unix socket, and serve it, "
		 "with tracepoints."},
	{"data", .help = "Under QEMU, also log the address and value of each load and store."},
	{"state",
	 .help = "Also log all that is not deterministic, so that the trail can be replayed for "
		 "registers and memory. The threads of a process then take turns."},
	{"no-cause",
	 .help = "With --state, don't replay after a fault to find the write that caused it."},
	{"chaos", .help = "Switch threads at random places, to bring races out. Implies --state."},
	{"seed", 0, OPTION_NUMBER, "N", .help = "Seed those choices. The default is random."},
	{"start", 0, OPTION_LIST, "WHEN",
	 .help = "Record nothing until then. With `manual`, wait for the program to call "
		 "backtrail_start()."},
	{"stop", 0, OPTION_LIST, "WHEN", .help = "Record nothing from then until the next start."},
	{"process", 0, OPTION_LIST, "NAME",
	 .help = "Record only processes with this name, pattern or id."},
	{"thread", 0, OPTION_LIST, "NAME",
	 .help = "Record only threads with this name, pattern or id. `main` is a process's first, "
		 "and #N its Nth."},
	{"module", 0, OPTION_LIST, "NAME",
	 .help = "Record only code from the files with this path, name or pattern. A name may "
		 "leave "
		 "out its version, as libc does."},
	{"ring", 0, OPTION_TEXT, "SIZE",
	 .help = "Keep only the newest SIZE bytes of history, such as 64M, in memory, and write "
		 "them as NAME.N.trail at each snapshot."},
	{"snapshot-on", 0, OPTION_LIST, "WHEN",
	 .help = "Take a snapshot then. Also takes crash, exit, slow:FUNCTION:TIME and "
		 "slow:FUNCTION:INSTRUCTIONS. The default is crash,exit. Implies --ring 64M."},
	{"max-snapshots", 0, OPTION_NUMBER, "N", .minimum = 1,
	 .help = "Take at most this many, besides one at the very end. The default is 10."},
	{"timing", 0, OPTION_LIST, "FUNCTION", .is_optional = true,
	 .help = "Time every call and return, or those of the given functions."},
	{"stats", 0, OPTION_PATH, "FILE", .is_optional = true,
	 .help = "Print where the time went, to standard error or a file. A name that ends in "
		 ".json gets JSON."},
	{"level", 0, OPTION_CHOICE, "STEP",
	 (const char *const[]){"write", "compress", "log", "translate", NULL},
	 .help = "Stop at this step, to measure what each costs. Only the default, write, makes a "
		 "trail."},
	{"cache", 0, OPTION_NUMBER, "MB", .minimum = 1,
	 .help = "The most translated code to keep in each process. The default is 96."},
	{0},
};

const struct command command_record = {
	.name = "record",
	.summary = "Run a program and record every instruction that it executes",
	.description =
		"Runs PROGRAM unmodified, or attaches to a running one, and records all its "
		"threads "
		"and the processes that they start. If it dies of a signal, prints the true call "
		"stack.\n"
		"WHEN is a function (parse), its Nth call (parse#100), an address (0x401136), a "
		"time "
		"since the start (2s), or a signal (SIGUSR1) to the recorder or the program. "
		"Options "
		"that take WHEN, NAME or FUNCTION take a list, with commas, and may be repeated.\n"
		"Exits as the program did, with 128 plus the signal if one killed it; with 125 if "
		"recording failed, 126 if PROGRAM can't be run, and 127 if it was not found.",
	.operands = OPERANDS_PROGRAM,
	.options = option_table,
	.examples =
		(const struct command_example[]){
			{"backtrail record -- ./crashy", "Record into crashy.trail."},
			{"backtrail record --process cc1 -o build.trail -- make -j2",
			 "Record only the compilers in a tree of processes."},
			{"backtrail record -p 4242 --timeout 5s",
			 "Record five seconds of a server."},
			{"backtrail record --start handle#100 --stop handle#101 -- ./server",
			 "Record one request."},
			{"backtrail record --ring 64M --snapshot-on crash,slow:handle:20ms -- "
			 "./server",
			 "Keep the history that leads to a crash or a slow request."},
			{0},
		},
	.usage_status = RECORD_STATUS_FAILED,
	.run = run,
};
