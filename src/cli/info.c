#include <sys/param.h>

#include "base/cleanup.h"
#include "cli/info_view.h"
#include "cli/terminal.h"
#include "trail/threads.h"

/* Checking this much takes some tens of milliseconds. */
#define UNASKED_VERIFY_BYTES (64u << 20)

uint64_t info_cpu_instructions(const struct reader *reader, uint32_t cpu)
{
	const struct trail *trail = reader->trail;
	uint64_t total = 0;
	for (size_t i = 0; i < reader->selection.count; i++) {
		struct selection_range range = reader->selection.ranges[i];
		total += range.stream == cpu ? summary_instructions(trail, range) : 0;
		const struct thread_segment *segment;
		for (size_t j = 0; trail_is_thread_view(trail, range.stream) &&
				   (segment = trail_segment_at(trail, range.stream, j));
		     j++) {
			uint64_t from = MAX(range.from, segment->in_thread.index);
			uint64_t to =
				MIN(range.to, segment->in_thread.index + segment->instructions);
			total += segment->on_cpu.stream == cpu && from < to ? to - from : 0;
		}
	}
	return total;
}

static struct trail_error *read_info(struct reader *reader)
{
	bool is_small = trail_info(reader->trail)->bytes <= UNASKED_VERIFY_BYTES;
	if ((is_small || argument_flag(reader->arguments, "verify")) && !reader->damaged)
		reader_note_damage(reader, trail_verify(reader->trail));

	struct summary summary;
	struct trail_error *error = summary_create(reader->trail, &reader->threads, &summary);
	if (error)
		return error;

	/* Damage near the crash leaves the rest worth printing. */
	struct crash_report crash;
	error = crash_report_make(reader, &crash);
	if (error && trail_error_code(error) == TRAIL_ERROR_CORRUPT)
		reader_note_damage(reader, TAKE(error));

	if (!error && reader->json) {
		error = info_print_json(reader, &summary, &crash);
	} else if (!error) {
		terminal_page();
		error = info_print_text(reader, &summary, argument_flag(reader->arguments, "all"));
		if (!error && crash.crash.stream)
			error = crash_report_print(&crash);
	}
	crash_report_release(&crash);
	summary_release(&summary);
	return error;
}

static int run_info(const struct arguments *arguments)
{
	return reader_run(arguments, read_info);
}

static const struct command_option options[] = {
	{"all", 'a', .help = "List every stream, more of the gaps, and the modules."},
	{"verify", .help = "Check the whole file for damage, even if it is over 64 MB."},
	{0},
};

static const struct command_example examples[] = {
	{"backtrail info", "How the newest trail in this folder ended."},
	{"backtrail info --pid 4242 make.trail", "One process, and its crash if it had one."},
	{"backtrail info --json | jq .crash.stack", "The call stack at a crash, for a script."},
	{0},
};

const struct command command_info = {
	.name = "info",
	.summary = "Describe a trail, and the crash that ended it",
	.description =
		"Prints the trail's processes, threads, counts, size and gaps, and how the "
		"program ended.\n"
		"After a fatal signal it adds the registers, the last calls and lines, and the "
		"call stack. That stack comes from the calls and returns that ran, so it is "
		"true even when the program overwrote its own.",
	.operands = OPERANDS_TRAIL,
	.options = options,
	.examples = examples,
	.run = run_info,
};
