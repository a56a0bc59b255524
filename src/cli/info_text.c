#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "base/text.h"
#include "cli/event_view.h"
#include "cli/info_view.h"
#include "cli/sample_view.h"
#include "cli/terminal.h"
#include "isa/isa.h"
#include "trail/threads.h"

enum {
	STREAMS_LISTED = 40,
	GAPS_LISTED = 10,
	TREE_DEPTH_MAX = 16,
};

static void print_label(const char *label)
{
	print_styled(stdout, STYLE_HEADING, "%-14s", label);
}

static void print_shell_word(const char *word)
{
	static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
				    "0123456789%+,-./:=@_";
	if (*word && !word[strspn(word, plain)]) {
		print_styled(stdout, STYLE_PLAIN, "%s", word);
		return;
	}
	print_styled(stdout, STYLE_PLAIN, "'");
	for (const char *quote; (quote = strchr(word, '\'')); word = quote + 1)
		print_styled(stdout, STYLE_PLAIN, "%.*s'\\''", (int)(quote - word), word);
	print_styled(stdout, STYLE_PLAIN, "%s'", word);
}

static void print_origin(const struct trail_info *info)
{
	if (*info->command) {
		print_label("Command");
		for (const char *const *word = info->command; *word; word++) {
			print_spaces(stdout, word != info->command);
			print_shell_word(*word);
		}
		print_newline(stdout);
	}

	print_label("Recorded");
	time_t seconds = (time_t)(info->started / 1000000000);
	struct tm parts;
	char date[64];
	if (info->started && localtime_r(&seconds, &parts) &&
	    strftime(date, sizeof(date), "%F %T %Z", &parts))
		print_styled(stdout, STYLE_PLAIN, "%s, ", date);
	if (info->parts & TRAIL_PART_TIME)
		print_styled(stdout, STYLE_PLAIN, "for %s, ", format_duration(info->duration).text);
	print_line(stdout, STYLE_PLAIN, "%s%s%s", isa_name(info->isa), *info->source ? ", " : "",
		   info->source);
}

static void print_gap_count(const struct summary *summary)
{
	print_label("Gaps");
	print_styled(stdout, summary->gaps > summary->passages ? STYLE_WARNING : STYLE_PLAIN, "%s",
		     summary->gaps ? format_count(summary->gaps).text : "none");
	if (summary->passages)
		print_styled(
			stdout, STYLE_FAINT, " (%s filtered: the code of other modules ran there)",
			summary->passages == summary->gaps ? "all"
							   : format_count(summary->passages).text);
	print_newline(stdout);
}

static void print_parting(const struct trail_event *gap)
{
	print_styled(stdout, STYLE_PLAIN, "%s",
		     gap->gap.reason == TRAIL_GAP_FILTERED ? "detached, and ran on unrecorded"
							   : "ran on untraced");
}

static void print_overview(const struct reader *reader)
{
	const struct trail_info *info = trail_info(reader->trail);
	print_label("Trail");
	print_styled(stdout, STYLE_PLAIN, "%s, %s, ", reader->path, format_size(info->bytes).text);
	if (reader->damaged)
		print_line(stdout, STYLE_BAD, "damaged");
	else
		print_line(stdout, info->complete ? STYLE_PLAIN : STYLE_WARNING,
			   info->complete ? "complete" : "incomplete");
	print_origin(info);
}

static void print_counts(const struct reader *reader, const struct summary *summary)
{
	const struct trail_info *info = trail_info(reader->trail);
	print_label("Instructions");
	print_styled(stdout, STYLE_PLAIN, "%s", format_count(summary->instructions).text);
	if (reader->narrowed)
		print_styled(stdout, STYLE_PLAIN, " selected, of %s",
			     format_count(info->instructions).text);
	else if (info->instructions > info->bytes / 10)
		print_styled(stdout, STYLE_FAINT, " (%.2g bytes each)",
			     (double)info->bytes / (double)info->instructions);
	print_newline(stdout);

	print_gap_count(summary);
}

static void print_ending(const struct reader *reader, const struct summary *summary)
{
	const struct trail_info *info = trail_info(reader->trail);
	/* A machine has no one program to end, and perf does not note how any did. */
	if (!info->exit && (trail_has_cpus(reader->trail) || samples_are_all(reader->trail)))
		return;
	print_label("Ending");
	if (info->exit)
		event_print_exit(stdout, info->exit);
	else if (summary->parting)
		print_parting(summary->parting);
	else
		print_styled(stdout, STYLE_WARNING,
			     "unknown: the trail stops before the program does");
	print_newline(stdout);
}

static void print_process(const struct summary_process *process)
{
	print_styled(stdout, STYLE_FUNCTION, "%s", process->threads->stream->name);
	if (*process->program)
		print_styled(stdout, STYLE_FAINT, "  %s", process->program);
	if (process->exit) {
		print_spaces(stdout, 2);
		event_print_exit(stdout, process->exit);
	} else if (process->parting) {
		print_spaces(stdout, 2);
		print_parting(process->parting);
	}
}

static void print_thread(const struct summary_process *process, const struct summary_thread *thread,
			 int count_width)
{
	const struct trail_stream *stream = thread->stream;
	print_styled(stdout, STYLE_POSITION, "  %6" PRIu32, stream->id);
	print_styled(stdout, STYLE_PLAIN, "  %7" PRIu32 "  %7" PRIu32 "  %*s  ", stream->pid,
		     stream->tid, count_width, format_count(thread->instructions).text);
	print_spaces(stdout, 2 * (int)MIN(process->depth, TREE_DEPTH_MAX));
	if (thread == process->threads)
		print_process(process);
	else
		print_styled(stdout, STYLE_PLAIN, "  {%s}", stream->name);
	if (stream->first > 1)
		print_styled(
			stdout, STYLE_FAINT, "  (from %s)",
			format_position((struct trail_position){stream->id, stream->first}).text);
	else if (stream->origin == TRAIL_ORIGIN_ATTACH)
		print_styled(stdout, STYLE_FAINT, "  (attached)");
	print_newline(stdout);
}

static void print_cpus(const struct reader *reader)
{
	size_t count = trail_stream_count(reader->trail);
	print_newline(stdout);
	print_line(stdout, STYLE_HEADING, "%s CPU%s", format_count(count).text,
		   format_plural(count));
	print_line(stdout, STYLE_FAINT, "  stream      cpu  instructions");
	for (size_t i = 0; i < count; i++) {
		uint32_t id = trail_stream_at(reader->trail, i)->id;
		print_styled(stdout, STYLE_POSITION, "  %6" PRIu32, id);
		print_line(stdout, STYLE_PLAIN, "  %7" PRIu32 "  %12s",
			   trail_cpu_number(reader->trail, id),
			   format_count(info_cpu_instructions(reader, id)).text);
	}
}

static void print_streams(const struct summary *summary, bool all)
{
	int count_width =
		(int)MAX(strlen(format_count(summary->instructions).text), strlen("instructions"));
	print_newline(stdout);
	print_line(stdout, STYLE_HEADING, "%s process%s, %s thread%s",
		   format_count(summary->process_count).text,
		   summary->process_count == 1 ? "" : "es",
		   format_count(summary->thread_count).text, format_plural(summary->thread_count));
	print_line(stdout, STYLE_FAINT, "  stream      pid      tid  %*s  name", count_width,
		   "instructions");
	size_t listed = 0, unrecorded = 0;
	/* Threads with no instruction, as outside a machine's scope, are the first to be left out.
	 */
	size_t passed_over = summary->thread_count - MIN(summary->thread_count, STREAMS_LISTED);
	for (const struct summary_process *process = summary->processes; process;
	     process = summary_next(process)) {
		for (const struct summary_thread *thread = process->threads; thread;
		     thread = thread->next) {
			bool is_crowded_out = !thread->instructions && unrecorded++ < passed_over;
			if (all || (!is_crowded_out && listed++ < STREAMS_LISTED))
				print_thread(process, thread, count_width);
		}
	}
	if (!all && passed_over)
		print_line(stdout, STYLE_FAINT, "  ... and %s more; --all lists them",
			   format_count(passed_over).text);
}

/* Lists the landmarks that are filtered gaps, or the other gaps, up to `*room` of them. */
static void list_gaps(const struct reader *reader, bool filtered, uint64_t *room)
{
	for (size_t i = 0; i < reader->selection.count; i++) {
		const struct trail_event *gap;
		size_t cursor = 0;
		while (*room && (gap = summary_next_gap(reader->trail, reader->selection.ranges[i],
							&cursor))) {
			if ((gap->gap.reason == TRAIL_GAP_FILTERED) != filtered)
				continue;
			print_styled(
				stdout, STYLE_POSITION, "  %s  ",
				format_position(trail_position_on_cpu(reader->trail, gap->position))
					.text);
			event_print(stdout, gap, NULL);
			print_newline(stdout);
			--*room;
		}
	}
}

/* Those that the user did not ask for come first. */
static void print_gaps(const struct reader *reader, uint64_t count, bool all)
{
	print_newline(stdout);
	print_line(stdout, STYLE_HEADING, "Gaps");
	uint64_t most = all ? UINT64_MAX : GAPS_LISTED;
	uint64_t room = most;
	list_gaps(reader, false, &room);
	list_gaps(reader, true, &room);
	if (count > most - room)
		print_line(stdout, STYLE_FAINT,
			   "  ... and %s more; `backtrail history --events` shows them",
			   format_count(count - (most - room)).text);
}

static void print_modules(const struct trail *trail)
{
	print_newline(stdout);
	print_line(stdout, STYLE_HEADING, "Modules");
	const struct trail_module *module;
	for (size_t i = 0; (module = trail_module_at(trail, i)); i++) {
		char id[2 * TRAIL_BUILD_ID_MAX + 1];
		text_to_hex(module->build_id, module->build_id_size, id);
		print_styled(stdout, STYLE_FAINT, "  %-40s", *id ? id : "(no build id)");
		print_line(stdout, STYLE_PLAIN, "  %s", module->path);
	}
}

struct trail_error *info_print_text(struct reader *reader, const struct summary *summary, bool all)
{
	print_overview(reader);
	if (trail_info(reader->trail)->parts & TRAIL_PART_FLOW)
		print_counts(reader, summary);
	struct trail_error *error = samples_print_summary(reader);
	print_ending(reader, summary);
	if (trail_has_cpus(reader->trail))
		print_cpus(reader);
	if (summary->process_count)
		print_streams(summary, all);
	if (summary->gaps > summary->passages)
		print_gaps(reader, summary->gaps - summary->passages, all);
	if (all && trail_module_count(reader->trail))
		print_modules(reader->trail);
	return error;
}
