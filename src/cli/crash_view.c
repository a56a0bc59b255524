#include "cli/crash_view.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/crash_origin.h"
#include "base/text.h"
#include "cli/event_view.h"
#include "cli/history_view.h"
#include "cli/terminal.h"
#include "trail/threads.h"

enum {
	MARGIN = 2,
	SHORT_FRAMES = 12,
	LONG_FRAMES = 48,
	OUTERMOST_FRAMES = 8,
	LAST_ENTRIES = 10,
	REGISTERS_IN_A_ROW = 3,
};

/* Beyond this many instructions, working out the stack would keep `record` from exiting. */
#define SHORT_REPORT_REACH UINT64_C(3000000000)

static struct trail_error *read_stored_cause(struct crash_report *report)
{
	struct stored_cause cause;
	struct trail_error *error = cause_read(report->reader->trail, &cause);
	if (error || !cause.position.stream || cause.crashed != report->crash.stream->id)
		return error;
	struct write_printer printer;
	crash_origin_as_write(&cause, &report->write);
	error = write_printer_start(report->reader, report->sources.stacks, NULL, &printer);
	if (!error)
		error = write_view_make(&printer, report->write.location, &report->write.hit, true,
					&report->write_view);
	write_printer_release(&printer);
	report->role = error ? 0 : cause.role;
	return error;
}

struct trail_error *crash_report_make(struct reader *reader, struct crash_report *out)
{
	*out = (struct crash_report){reader, .sources = {reader->trail, reader->symbols, NULL}};
	const struct selection_range *range = crash_find(
		reader->trail, reader->threads.count ? &reader->threads : &reader->selection);
	if (!range)
		return NULL;
	struct trail_error *error =
		stacks_create(reader->trail, reader->symbols, progress_add, &out->sources.stacks);
	if (error)
		return error;
	progress_start("Finding the call stack", range->to);
	error = crash_analyse(&out->sources, range->stream, &out->crash);
	error = error ? error : read_stored_cause(out);
	progress_stop();
	return error;
}

void crash_report_release(struct crash_report *report)
{
	crash_release(&report->crash);
	write_view_release(&report->write_view);
	stacks_destroy(report->sources.stacks);
}

static void print_level(FILE *out, struct symbols *symbols, const struct crash_frame *frame,
			size_t level)
{
	const struct symbol_frame *source = &frame->levels[level];
	const char *module = symbols_module_name(symbols, frame->place.module);
	bool name_has_module = strncmp(source->function, module, strlen(module)) == 0 &&
			       source->function[strlen(module)] == '+';
	print_styled(out, STYLE_FUNCTION, "%s", source->function);
	if (source->inlined)
		print_styled(out, STYLE_FAINT, " (inlined)");
	if (source->file)
		print_styled(out, STYLE_SOURCE, "  %s:%" PRIu32, text_base_name(source->file),
			     source->line);
	else if (!symbols_module_is_anonymous(symbols, frame->place.module))
		print_styled(out, STYLE_FAINT, "  at %s+0x%" PRIx64, name_has_module ? "" : module,
			     frame->place.offset);
	else if (frame->place.address)
		print_styled(out, STYLE_FAINT, "  at 0x%" PRIx64, frame->place.address);
}

static void print_frame(FILE *out, struct symbols *symbols, const struct call_stack *stack,
			size_t index)
{
	struct crash_frame frame = {0};
	crash_frame_resolve(symbols, stack, index, &frame);
	uint32_t flags = stack->frames[index].flags;
	for (size_t level = 0; level < frame.level_count; level++) {
		if (level == 0)
			print_styled(out, STYLE_FAINT, "  #%-3zu ", index);
		else
			print_spaces(out, (int)sizeof("  #123 ") - 1);
		print_level(out, symbols, &frame, level);
		if (level + 1 < frame.level_count)
			print_newline(out);
	}
	if (index > 0 && !(flags & STACK_FILTERED) &&
	    (stack->frames[index - 1].flags & (STACK_TAIL_CALLED | STACK_FILTERED)) ==
		    STACK_TAIL_CALLED)
		print_styled(out, STYLE_FAINT, "  (made a tail call)");
	if (flags & STACK_SIGNAL)
		print_styled(out, STYLE_EVENT, "  (signal handler)");
	if (flags & STACK_FILTERED)
		print_styled(out, STYLE_FAINT,
			     frame.place.address
				     ? "  (not recorded; its direct callers may be missing)"
				     : "  (calls that were not recorded)");
	else if (flags & STACK_INFERRED)
		print_styled(out, STYLE_FAINT, "  (inferred)");
	print_newline(out);
}

static void print_stack(FILE *out, struct symbols *symbols, const struct call_stack *stack,
			size_t most, size_t outermost)
{
	for (size_t index = 0, printed = 0; index < stack->depth; index++, printed++) {
		if (printed == most && stack->depth - index > outermost + 1) {
			print_line(out, STYLE_FAINT, "       ... %s more frames",
				   format_count(stack->depth - index - outermost).text);
			index = stack->depth - outermost - 1;
			continue;
		}
		print_frame(out, symbols, stack, index);
		struct crash_recursion recursion = crash_find_recursion(stack, index);
		if (recursion.repeats > 1) {
			if (recursion.period == 1)
				print_styled(out, STYLE_FAINT, "       ... that frame");
			else
				print_styled(out, STYLE_FAINT, "       ... those %zu frames",
					     recursion.period);
			print_line(out, STYLE_FAINT, ", %s more times",
				   format_count(recursion.repeats).text);
			index += recursion.period * recursion.repeats;
		}
	}
	if (stack->truncated)
		print_line(out, STYLE_WARNING, "       ... outer frames were too many to keep");
	if (stack->damaged)
		print_line(out, STYLE_WARNING, "       ... damage to the trail hides outer frames");
	if (stack->joined_late && stack->depth)
		print_line(out, STYLE_WARNING,
			   "       ... outer frames are unknown: the trail lacks their calls");
	if (!stack->depth)
		print_line(out, STYLE_FAINT, "  unknown");
}

void crash_print_stack(FILE *out, struct symbols *symbols, const struct call_stack *stack,
		       size_t most)
{
	print_stack(out, symbols, stack, most, most > SHORT_FRAMES ? OUTERMOST_FRAMES : 0);
}

static void print_headline(FILE *out, const struct crash_report *report)
{
	const struct crash *crash = &report->crash;
	if (crash->event)
		event_print_signal(out, crash->event);
	else
		print_styled(out, STYLE_BAD, "%s", format_signal(crash->signal).text);
	print_styled(out, STYLE_PLAIN, " at ");
	print_styled(out, STYLE_POSITION, "%s",
		     format_position(trail_position_on_cpu(report->sources.trail, crash->position))
			     .text);
	print_line(out, STYLE_PLAIN, ", in %s (pid %" PRIu32 ", tid %" PRIu32 ")",
		   crash->stream->name, crash->stream->pid, crash->stream->tid);
}

static void print_cause(FILE *out, const struct crash_report *report)
{
	struct symbols *symbols = report->sources.symbols;
	const struct crash_cause *cause = &report->crash.cause;
	if (!cause->position.stream)
		return;
	print_styled(out, STYLE_PLAIN, "  The %s at ", crash_transfer_name(cause->transfer));
	print_styled(out, STYLE_POSITION, "%s",
		     format_position(trail_position_on_cpu(report->sources.trail, cause->position))
			     .text);
	if (cause->stack.depth) {
		struct crash_frame frame = {0};
		crash_frame_resolve(symbols, &cause->stack, 0, &frame);
		print_styled(out, STYLE_PLAIN, " in ");
		print_styled(out, STYLE_FUNCTION, "%s", frame.levels[0].function);
	}
	if (cause->target_known)
		print_styled(out, STYLE_PLAIN, " went to 0x%" PRIx64, cause->target);
	else
		print_styled(out, STYLE_PLAIN, " had an invalid target");
	bool smashed =
		cause->expected && !(cause->target_known && cause->target == cause->expected);
	print_line(out, STYLE_PLAIN, ".");
	if (smashed)
		print_line(out, STYLE_PLAIN,
			   "  It was called with the return address 0x%" PRIx64
			   ", so the stack was probably overwritten.",
			   cause->expected);
}

const char *crash_role_name(enum cause_role role)
{
	static const char *const names[] = {
		[CAUSE_POINTER] = "pointer",
		[CAUSE_INDEX] = "index",
		[CAUSE_RETURN_ADDRESS] = "return address",
		[CAUSE_BRANCH_TARGET] = "branch target",
	};
	return names[role];
}

static void print_write(FILE *out, const struct crash_report *report, size_t frames)
{
	const struct write_view *view = &report->write_view;
	struct write_printer printer = {report->reader, .out = out};
	print_styled(out, STYLE_PLAIN, "  The bad %s came from ", crash_role_name(report->role));
	write_print_location(&printer, view->location, view->site.position);
	print_line(out, STYLE_PLAIN, ", which");
	print_spaces(out, MARGIN);
	write_print_writer(&printer, view);
	write_print_details(&printer, view);
	if (view->stack.depth)
		crash_print_stack(out, report->sources.symbols, &view->stack, frames);
	write_printer_release(&printer);
}

/* After a stray return the program may have run on, where its frames mean little. */
static bool ran_on_after_cause(const struct crash *crash)
{
	return crash->cause.position.stream &&
	       crash->position.index - crash->cause.position.index > 1;
}

static void print_short(const struct crash_report *report)
{
	const struct crash *crash = &report->crash;
	struct symbols *symbols = report->sources.symbols;
	print_styled(stderr, STYLE_PLAIN, "backtrail: ");
	print_headline(stderr, report);
	print_cause(stderr, report);
	print_stack(stderr, symbols,
		    ran_on_after_cause(crash) ? &crash->cause.stack : &crash->stack, SHORT_FRAMES,
		    0);
	if (report->role)
		print_write(stderr, report, SHORT_FRAMES);
}

static bool has_stored_cause(const struct trail *trail)
{
	struct stored_cause cause;
	trail_error_destroy(cause_read(trail, &cause));
	return cause.position.stream != 0;
}

/* Selects the first process, and returns whether its report is quick to make. */
static bool select_first_process(struct reader *reader)
{
	struct selection *selection = &reader->selection;
	selection->ranges = calloc(trail_stream_count(reader->trail), sizeof(*selection->ranges));
	const struct trail_stream *stream;
	for (size_t i = 0; selection->ranges && (stream = trail_stream_at(reader->trail, i)); i++) {
		if (stream->pid == trail_stream_at(reader->trail, 0)->pid)
			selection->ranges[selection->count++] =
				(struct selection_range){stream->id, stream->first, stream->end};
	}
	const struct selection_range *range = crash_find(reader->trail, selection);
	return range &&
	       (range->to - range->from <= SHORT_REPORT_REACH || has_stored_cause(reader->trail));
}

void crash_print_short(const char *trail_path)
{
	struct reader reader = {.path = trail_path};
	struct crash_report report = {0};
	struct trail_error *error = reader_open(&reader);
	const struct trail_event *exit = error ? NULL : trail_info(reader.trail)->exit;
	/* As a shell does, it says nothing of a reader that went away. */
	if (exit && exit->exit.signal && exit->exit.signal != SIGPIPE) {
		if (select_first_process(&reader))
			error = crash_report_make(&reader, &report);
		if (report.crash.stream && !error)
			print_short(&report);
		else
			print_notice("the program was killed by %s",
				     format_signal(exit->exit.signal).text);
		print_line(stderr, STYLE_FAINT, "  For the full report: backtrail info %s",
			   trail_path);
	}
	if (error)
		print_warning("no crash report: %s", trail_error_message(error));
	trail_error_destroy(error);
	crash_report_release(&report);
	reader_close(&reader);
}

static void print_section(const char *title)
{
	print_newline(stdout);
	print_line(stdout, STYLE_HEADING, "%s", title);
}

static void print_registers(const struct trail_event *event, enum trail_isa isa)
{
	print_section("Registers");
	for (uint32_t i = 0; i < event->signal.register_count; i++) {
		const char *name = isa_register_name(isa, i);
		if (name)
			print_styled(stdout, STYLE_FAINT, "  %-6s ", name);
		else
			print_styled(stdout, STYLE_FAINT, "  #%-5" PRIu32 " ", i);
		print_styled(stdout, STYLE_PLAIN, "0x%016" PRIx64, event->signal.registers[i]);
		if ((i + 1) % REGISTERS_IN_A_ROW == 0 || i + 1 == event->signal.register_count)
			print_newline(stdout);
	}
}

static void print_stopped_instruction(const struct crash_report *report)
{
	const struct crash *crash = &report->crash;
	struct history_printer printer = {.reader = report->reader, .out = stdout};
	struct history_item item = {
		.place = crash->stack.place,
		.bytes = crash->bytes,
		.size = crash->size,
		.isa = crash->isa,
	};
	print_styled(stdout, STYLE_PLAIN, "  Stopped at 0x%" PRIx64 ": ", crash->event->signal.pc);
	history_print_instruction(&printer, &item);
	print_newline(stdout);
}

static bool print_entry(void *printer, const struct history_item *item)
{
	history_print_item(printer, item);
	return true;
}

static void take_damage(void *printer, struct trail_error *error)
{
	reader_note_damage(((struct history_printer *)printer)->reader, error);
}

static struct trail_error *print_last(const struct crash_report *report, const char *title,
				      enum history_view view)
{
	const struct trail_stream *stream = report->crash.stream;
	struct selection selection = {
		&(struct selection_range){stream->id, stream->first, stream->end}, 1};
	struct history_printer printer = {
		.reader = report->reader,
		.out = stdout,
		.view = view,
		.margin = MARGIN,
		.position_width = history_position_width(&selection),
	};
	struct history_query query = {view, LAST_ENTRIES, .context = &printer, .item = print_entry,
				      .damage = take_damage};
	struct history_outcome outcome;
	print_section(title);
	struct trail_error *error = history_list(&report->sources, &selection, &query, &outcome);
	source_text_release(&printer.sources);
	return error;
}

struct trail_error *crash_report_print(const struct crash_report *report)
{
	const struct crash *crash = &report->crash;
	struct symbols *symbols = report->sources.symbols;
	print_section("Fatal signal");
	print_spaces(stdout, MARGIN);
	print_headline(stdout, report);
	if (crash->size)
		print_stopped_instruction(report);
	print_cause(stdout, report);

	if (ran_on_after_cause(crash)) {
		print_section("Call stack at that return");
		print_stack(stdout, symbols, &crash->cause.stack, LONG_FRAMES, OUTERMOST_FRAMES);
	}
	print_section(ran_on_after_cause(crash) ? "Call stack at the signal" : "Call stack");
	print_stack(stdout, symbols, &crash->stack, LONG_FRAMES, OUTERMOST_FRAMES);
	if (report->role) {
		print_section("Cause");
		print_write(stdout, report, LONG_FRAMES);
	}
	if (crash->event && crash->event->signal.register_count)
		print_registers(crash->event, trail_info(report->sources.trail)->isa);

	if (!crash->stream->instructions)
		return NULL;
	struct trail_error *error = print_last(report, "Last calls", HISTORY_CALLS);
	return error ? error : print_last(report, "Last lines", HISTORY_LINES);
}
