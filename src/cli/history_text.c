#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "cli/event_view.h"
#include "cli/history_view.h"
#include "cli/time_view.h"
#include "cli/value_view.h"
#include "trail/threads.h"

enum {
	INSTRUCTION_WIDTH = 44,
	FUNCTION_WIDTH = 20,
	LINE_WIDTH = 22,
	LINE_FUNCTION_WIDTH = 20,
	INDENT_LEVELS = 32,
};

int history_position_width(const struct selection *selection)
{
	size_t width = 0;
	for (size_t i = 0; i < selection->count; i++) {
		struct trail_position end = {selection->ranges[i].stream, selection->ranges[i].to};
		width = MAX(width, strlen(format_position(end).text));
	}
	return (int)width;
}

int history_cpu_position_width(const struct trail *trail)
{
	int width = 0;
	const struct trail_stream *cpu;
	for (size_t i = 0; (cpu = trail_stream_at(trail, i)); i++) {
		struct selection_range all = {cpu->id, cpu->first, cpu->end};
		width = MAX(width, history_position_width(&(struct selection){&all, 1}));
	}
	return width;
}

static void print_heading(struct history_printer *printer, uint32_t id)
{
	const struct trail *trail = printer->reader->trail;
	const struct trail_stream *stream = trail_stream_find(trail, id);
	if (printer->stream)
		print_newline(printer->out);
	if (trail_is_cpu(trail, id))
		print_line(printer->out, STYLE_HEADING, "Stream %" PRIu32 ": CPU %" PRIu32, id,
			   trail_cpu_number(trail, id));
	else
		print_line(printer->out, STYLE_HEADING,
			   "%s %" PRIu32 ": %s (pid %" PRIu32 ", tid %" PRIu32 ")",
			   trail_has_cpus(trail) ? "Thread" : "Stream", id, stream->name,
			   stream->pid, stream->tid);
	printer->stream = id;
	printer->edge_depth = 0;
}

int history_print_offset_name(FILE *out, enum style style, const struct symbol_function *function,
			      uint64_t offset)
{
	int columns = print_styled(out, style, "%s", function->name);
	/* A cold part lies outside the function, perhaps before it. */
	if (offset > function->start)
		return columns +
		       print_styled(out, STYLE_FAINT, "+0x%" PRIx64, offset - function->start);
	if (offset < function->start)
		return columns +
		       print_styled(out, STYLE_FAINT, "-0x%" PRIx64, function->start - offset);
	return columns;
}

int history_print_instruction(struct history_printer *printer, const struct history_item *item)
{
	const struct stack_place *place = &item->place;
	struct isa_instruction instruction;
	isa_disassemble(item->isa, item->bytes, item->size, place->address, &instruction);
	int columns = print_styled(printer->out, STYLE_PLAIN, "%s", instruction.text);
	if (!instruction.target ||
	    symbols_module_is_anonymous(printer->reader->symbols, place->module))
		return columns;

	uint64_t offset = place->offset + (instruction.target - place->address);
	const struct symbol_function *target =
		symbols_function(printer->reader->symbols, place->module, offset, NULL);
	if (target == item->function || target->flags & SYMBOL_UNBOUNDED)
		return columns;
	columns += print_styled(printer->out, STYLE_PLAIN, " <");
	columns += history_print_offset_name(printer->out, STYLE_PLAIN, target, offset);
	return columns + print_styled(printer->out, STYLE_PLAIN, ">");
}

static void pad(FILE *out, int columns, int width)
{
	print_spaces(out, MAX(width - columns, 0) + 2);
}

static void print_source_of(struct history_printer *printer, struct stack_place place,
			    const char *lead)
{
	const char *file = NULL;
	uint32_t line = 0;
	if (!place.address ||
	    !symbols_line(printer->reader->symbols, place.module, place.offset, &file, &line))
		return;
	print_styled(printer->out, STYLE_FAINT, "%s", lead);
	print_styled(printer->out, STYLE_SOURCE, "%s:%" PRIu32, text_base_name(file), line);
}

static void print_instruction(struct history_printer *printer, const struct history_item *item)
{
	FILE *out = printer->out;
	print_styled(out, STYLE_FAINT, "0x%-12" PRIx64 "  ", item->place.address);
	pad(out, history_print_instruction(printer, item), INSTRUCTION_WIDTH);
	int columns =
		history_print_offset_name(out, STYLE_FUNCTION, item->function, item->place.offset);
	for (size_t i = 0; i < item->access_count; i++) {
		pad(out, columns, i ? 0 : FUNCTION_WIDTH);
		access_print(out, &item->accesses[i]);
	}
	if (item->lacks_state) {
		pad(out, columns, FUNCTION_WIDTH);
		print_styled(out, STYLE_WARNING, "(values unknown)");
	}
}

static void print_source_line(struct history_printer *printer, const struct history_item *item)
{
	FILE *out = printer->out;
	const struct symbol_frame *source = &item->source;
	const struct reader *reader = printer->reader;
	if (!source->file) {
		const char *module = symbols_module_name(reader->symbols, item->place.module);
		pad(out,
		    print_styled(out, STYLE_FAINT, "%s",
				 item->function->flags & SYMBOL_UNNAMED ? "-" : module),
		    LINE_WIDTH);
		print_styled(out, STYLE_FUNCTION, "%s", source->function);
		return;
	}

	pad(out,
	    print_styled(out, STYLE_SOURCE, "%s:%" PRIu32, text_base_name(source->file),
			 source->line),
	    LINE_WIDTH);
	int columns = print_styled(out, STYLE_FUNCTION, "%s", source->function);
	if (source->inlined)
		columns += print_styled(out, STYLE_FAINT, " (inlined)");
	const struct trail_module *module = trail_module_find(reader->trail, item->place.module);
	const char *text = source_text_line(&printer->sources, reader->trail, module, source->file,
					    source->line);
	if (text && *text) {
		pad(out, columns, LINE_FUNCTION_WIDTH);
		print_styled(out, STYLE_PLAIN, "%s", text);
	}
}

static void print_cost(FILE *out, const struct history_item *item)
{
	if (!item->instructions && !item->has_duration)
		return;
	print_styled(out, STYLE_FAINT, "  [");
	if (item->instructions)
		print_styled(out, STYLE_FAINT, "%s instruction%s%s",
			     format_count(item->instructions).text,
			     format_plural(item->instructions), item->has_duration ? ", " : "");
	if (item->has_duration)
		time_print(out, item->duration.estimated ? STYLE_FAINT : STYLE_PLAIN,
			   item->duration);
	print_styled(out, STYLE_FAINT, "%s]",
		     item->has_duration && !item->finished ? " so far" : "");
}

static void print_values(FILE *out, const struct history_item *item)
{
	if (item->arguments.count) {
		/* A C++ name ends with its parameters' types. */
		print_styled(out, STYLE_FAINT, "%s(", strchr(item->function->name, '(') ? " " : "");
		value_print_members(out, item->arguments.items);
		print_styled(out, STYLE_FAINT, ")");
	}
	if (item->lacks_state) {
		print_styled(out, STYLE_WARNING, " (values unknown)");
	} else if (item->returned.count) {
		print_styled(out, STYLE_FAINT, " = ");
		value_print(out, item->returned.items);
	}
}

static void print_call(struct history_printer *printer, const struct history_item *item)
{
	FILE *out = printer->out;
	bool earlier = item->kind == HISTORY_ITEM_CALLER;
	print_styled(out, earlier ? STYLE_FAINT : STYLE_FUNCTION, "%s", item->function->name);
	print_values(out, item);
	if (item->repeats > 1)
		print_styled(out, STYLE_HEADING, " x%s", format_count(item->repeats).text);
	if (item->kind == HISTORY_ITEM_RESUME)
		print_styled(out, STYLE_EVENT, " (resumed)");
	if (item->flags & STACK_TAIL_CALLED && item->depth > 0)
		print_styled(out, STYLE_FAINT, " (tail call)");
	if (item->flags & STACK_FILTERED && item->function->module != SYMBOLS_FILTERED)
		print_styled(out, STYLE_FAINT, " (filtered)");
	if ((item->flags & (STACK_INFERRED | STACK_FILTERED)) == STACK_INFERRED)
		print_styled(out, STYLE_FAINT, " (inferred)");
	if (item->flags & STACK_INHERITED)
		print_styled(out, STYLE_FAINT, " (before the fork)");
	print_source_of(printer, item->place, item->flags & STACK_SIGNAL ? "  during " : "  from ");
	print_cost(out, item);
}

static void print_event(struct history_printer *printer, const struct history_item *item)
{
	FILE *out = printer->out;
	const struct trail_event *event = item->event;
	if (printer->view != HISTORY_EVENTS)
		print_styled(out, STYLE_EVENT, "-- ");
	else if (trail_info(printer->reader->trail)->parts & TRAIL_PART_TIME)
		print_styled(out, STYLE_FAINT, "%3" PRIu64 ".%06" PRIu64 "  ",
			     event->time / 1000000000, event->time / 1000 % 1000000);
	event_print(out, event, item->result);
	if (item->function) {
		print_styled(out, STYLE_PLAIN, ", in ");
		print_styled(out, STYLE_FUNCTION, "%s", item->function->name);
		print_source_of(printer, item->place, "  ");
	}
}

/* Shifts the tree sideways when the item would fall off either edge. */
static void keep_in_view(struct history_printer *printer, const struct history_item *item)
{
	size_t depth = item->depth;
	if (item->kind == HISTORY_ITEM_OUTER) {
		printer->edge_depth = depth;
	} else if (depth - printer->edge_depth >= INDENT_LEVELS) {
		printer->edge_depth = depth < INDENT_LEVELS ? 0 : depth - INDENT_LEVELS / 4;
		print_spaces(printer->out, printer->margin + printer->position_width);
		print_line(printer->out, STYLE_FAINT, "  (from here, the left edge is at depth %s)",
			   format_count(printer->edge_depth).text);
	}
}

/* A process's end belongs to no call. */
static bool is_in_tree(const struct history_item *item)
{
	return !item->event || item->event->kind != TRAIL_EVENT_EXIT;
}

void history_print_item(struct history_printer *printer, const struct history_item *item)
{
	FILE *out = printer->out;
	if (printer->names_streams && item->position.stream != printer->stream)
		print_heading(printer, item->position.stream);
	if (is_in_tree(item))
		keep_in_view(printer, item);
	bool earlier = item->kind == HISTORY_ITEM_CALLER || item->kind == HISTORY_ITEM_OUTER;
	print_spaces(out, printer->margin);
	print_styled(out, earlier ? STYLE_FAINT : STYLE_POSITION, "%-*s  ", printer->position_width,
		     format_position(trail_position_on_cpu(printer->reader->trail, item->position))
			     .text);
	if (printer->shows_times) {
		struct trail_moment moment =
			item->event ? (struct trail_moment){item->event->time, 0, true}
				    : item->moment;
		print_styled(out, STYLE_FAINT, "%s  ", time_moment_text(moment).text);
	}
	if (is_in_tree(item))
		print_spaces(out, 2 * (int)(item->depth - printer->edge_depth));

	switch (item->kind) {
	case HISTORY_ITEM_INSTRUCTION:
		print_instruction(printer, item);
		break;
	case HISTORY_ITEM_LINE:
		print_source_line(printer, item);
		break;
	case HISTORY_ITEM_CALL:
	case HISTORY_ITEM_CALLER:
	case HISTORY_ITEM_RESUME:
		print_call(printer, item);
		break;
	case HISTORY_ITEM_OUTER:
		print_styled(out, STYLE_FAINT, "... %s outer call%s",
			     format_count(item->repeats).text, format_plural(item->repeats));
		break;
	case HISTORY_ITEM_UNWIND:
		print_styled(out, STYLE_EVENT, "-- unwound to ");
		print_styled(out, STYLE_FUNCTION, "%s", item->function->name);
		break;
	case HISTORY_ITEM_END:
		print_styled(out, STYLE_FAINT, "-- end of %s", item->function->name);
		print_values(out, item);
		print_cost(out, item);
		break;
	case HISTORY_ITEM_EVENT:
		print_event(printer, item);
		break;
	}
	print_newline(out);
}
