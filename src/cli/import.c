#include "hardware/import.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/interrupt.h"
#include "cli/terminal.h"
#include "record/trail_file.h"

#define JOBS_MAX 1024

/* In the order of enum import_format. */
static const char *const formats[] = {"auto", "perf", "pt", "bts", "coresight", NULL};

static void warn(const char *message)
{
	print_warning("%s", message);
}

static void print_summary(const struct import_totals *totals, const struct trail_file *file)
{
	bool only_samples = totals->samples && !totals->instructions && !totals->gaps;
	uint64_t count = only_samples ? totals->samples : totals->instructions;
	print_notice("imported %s %s%s into %s (%s)", format_count(count).text,
		     only_samples ? "sample" : "instruction", format_plural(count),
		     trail_file_name(file), format_size(totals->bytes).text);
	if (totals->gaps)
		print_notice("the trail has %s gap%s; `backtrail info` says where and why",
			     format_count(totals->gaps).text, format_plural(totals->gaps));
	if (totals->missing_code_gaps)
		print_notice(
			"where code is missing, give its files with --symfs, --image or --kcore");
}

static void print_summary_json(const struct import *import, const struct trail_file *file)
{
	struct json_writer json = {.out = file->path ? stdout : stderr};
	json_open_object(&json, NULL);
	json_put_string(&json, "output", file->path);
	json_put_string(&json, "format", formats[import->options->format]);
	json_put_unsigned(&json, "instructions", import->totals.instructions);
	json_put_unsigned(&json, "samples", import->totals.samples);
	if (import->totals.addresses)
		json_put_unsigned(&json, "addresses", import->totals.addresses);
	json_put_unsigned(&json, "gaps", import->totals.gaps);
	json_put_unsigned(&json, "bytes", import->totals.bytes);
	json_close_object(&json);
}

static struct trail_error *create_output(const char *output, const struct import *import,
					 struct trail_file *out)
{
	struct stat ours;
	struct stat theirs;
	for (size_t i = 0; output && i < import->capture_count; i++)
		if (stat(output, &ours) == 0 && S_ISREG(ours.st_mode) &&
		    fstat(import->captures[i].descriptor, &theirs) == 0 &&
		    ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino)
			return error_new(TRAIL_ERROR_ARGUMENT,
					 "%s is the capture itself; name another file with -o",
					 output);

	char resolved[PATH_MAX];
	const char *path = import->captures->path;
	if (import->captures->is_pipe)
		path = "import";
	else if (import->captures->is_folder && realpath(path, resolved))
		path = resolved;
	return trail_file_create(output, path, out);
}

static struct trail_error *import_captures(const struct arguments *arguments,
					   struct import_options *options, struct import *import)
{
	struct trail_file file = {0};
	struct trail_error *err = create_output(argument_text(arguments, "output"), import, &file);
	if (err)
		return err;
	import->output = file.descriptor;
	import->output_name = trail_file_name(&file);

	uint64_t size = 0;
	for (size_t i = 0; i < import->capture_count; i++)
		size += import->captures[i].size;
	if (size && !argument_flag(arguments, "quiet"))
		progress_start("Decoding", size);
	if (import->captures->is_pipe)
		interrupt_catch();
	err = import_detect(import->captures, import->capture_count, options);
	err = err ? err : import_run(import);
	progress_stop();
	if (err && !import->totals.instructions && !import->totals.samples &&
	    !import->totals.gaps) {
		trail_file_discard(&file);
		return err;
	}

	if (argument_flag(arguments, "json"))
		print_summary_json(import, &file);
	else if (err || !argument_flag(arguments, "quiet"))
		print_summary(&import->totals, &file);
	close(file.descriptor);
	free(file.path);
	return err;
}

static int run_import(const struct arguments *arguments)
{
	uint64_t jobs = argument_number(arguments, "jobs", 0);
	if (jobs > JOBS_MAX)
		return usage_error(arguments->command, "--jobs takes at most %d", JOBS_MAX);
	struct import_options options = {
		.format = argument_choice(arguments, "format", IMPORT_DETECT),
		.images = argument_list(arguments, "image"),
		.cpu = argument_text(arguments, "cpu"),
		.pt_clock = argument_text(arguments, "pt-clock"),
		.pt_filters = argument_list(arguments, "pt-filter"),
		.wraps = argument_list(arguments, "wrap"),
		.stop = interrupt_flag(),
		.symfs = argument_text(arguments, "symfs"),
		.build_id_cache = argument_text(arguments, "buildid-dir"),
		.kcore = argument_text(arguments, "kcore"),
		.kallsyms = argument_text(arguments, "kallsyms"),
		.jobs = (unsigned)jobs,
		.warn = warn,
		.progress = progress_add,
	};
	AUTO_FREE struct capture *captures = calloc(arguments->operand_count, sizeof(*captures));
	struct import import = {.options = &options, .captures = captures};
	if (!captures)
		return print_error(error_no_memory());
	struct trail_error *err = import_check_files(&options, argument_text(arguments, "output"));
	for (size_t i = 0; !err && i < arguments->operand_count; i++)
		if (!(err = capture_open(arguments->operands[i], &captures[i])))
			import.capture_count++;
	/* A bad file must not cost an old trail, but a follower can't wait for a pipe's first
	 * bytes. */
	if (!err && !captures->is_pipe)
		err = import_detect(captures, import.capture_count, &options);
	if (!err)
		err = import_captures(arguments, &options, &import);
	for (size_t i = 0; i < import.capture_count; i++)
		capture_close(&captures[i]);
	return err ? print_error(err) : EXIT_SUCCESS;
}

static const struct command_option options[] = {
	{"output", 'o', OPTION_PATH, "TRAIL",
	 .help = "Write this file, replacing it, or standard output for -. The default is a new "
		 "file named after the capture."},
	{"image", 0, OPTION_LIST, "FILE@ADDRESS",
	 .help = "Take code from this file. The address is an ELF or PE file's load base, or the "
		 "start of a raw dump. For raw PT, add ,cr3=N or ,vmcs=N to put it in one address "
		 "space or guest."},
	{"cpu", 0, OPTION_TEXT, "F/M/S",
	 .help = "The family, model and stepping of the traced processor, for Intel PT's errata."},
	{"pt-clock", 0, OPTION_TEXT, "SETTINGS",
	 .help = "How raw PT was timed: any of mtc=N, ratio=N/D, nominal=N and mhz=N, with "
		 "commas."},
	{"pt-filter", 0, OPTION_LIST, "START/SIZE",
	 .help = "An address filter that PT was traced with. Only Skylake's erratum SKL014 needs "
		 "it."},
	{"wrap", 0, OPTION_LIST, "OFFSET",
	 .help = "For each dump of a ring buffer, where its next byte would have gone. The default "
		 "is to tell from its times."},
	{"symfs", 0, OPTION_PATH, "DIR",
	 .help = "Look for the files that perf.data names under this folder."},
	{"buildid-dir", 0, OPTION_PATH, "DIR",
	 .help = "perf's build-id cache. The default is ~/.debug."},
	{"kcore", 0, OPTION_PATH, "FILE",
	 .help = "Take the kernel's code from this copy of /proc/kcore. The default is the one "
		 "that "
		 "perf record --kcore saved."},
	{"kallsyms", 0, OPTION_PATH, "FILE",
	 .help = "Name the kernel's functions from this copy of /proc/kallsyms."},
	{"format", 0, OPTION_CHOICE, "NAME", formats,
	 .help = "What the captures are. The default is to tell from their contents."},
	{"jobs", 'j', OPTION_NUMBER, "N", .minimum = 1,
	 .help = "Decode on this many cores. The default is all."},
	{"quiet", 'q', .help = "Print only warnings and errors."},
	{"json", .help = "End with a summary in JSON."},
	{0},
};

static const struct command_example examples[] = {
	{"backtrail import perf.data", "Intel PT, BTS, CoreSight, LBR or plain samples."},
	{"backtrail import -o live.trail -", "Decode a pipe as it arrives."},
	{"backtrail import --image app.exe@0x140000000 cpu0.pt cpu1.pt", "Raw PT of two CPUs."},
	{"backtrail import snapshot/", "A CoreSight snapshot folder."},
	{0},
};

const struct command command_import = {
	.name = "import",
	.summary = "Make a trail from a hardware trace or perf.data",
	.description =
		"Reads perf.data (a file, a pipe or a folder, compressed or not), a CoreSight "
		"snapshot folder, or raw Intel PT or BTS with one capture for each CPU. A capture "
		"of - is standard input. Pipes are decoded as they arrive, so `history --follow` "
		"and `report --follow` can show the trail while it grows.\n"
		"Damaged trace and missing code become gaps.",
	.operands = OPERANDS_CAPTURES,
	.options = options,
	.examples = examples,
	.run = run_import,
};
