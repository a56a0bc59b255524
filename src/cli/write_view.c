#include "cli/write_view.h"

#include <inttypes.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "cli/crash_view.h"
#include "cli/history_view.h"
#include "cli/terminal.h"
#include "symbols/names.h"
#include "symbols/variables.h"

enum {
	SHOWN_BYTES_MAX = 32,
	POSITION_COLUMNS = 14,
};

struct trail_error *write_printer_start(struct reader *reader, struct stacks *stacks, FILE *out,
					struct write_printer *printer)
{
	*printer = (struct write_printer){reader, out, stacks, .cursor = NULL};
	return trail_cursor_create_at_end(reader->trail, trail_stream_at(reader->trail, 0)->id,
					  &printer->cursor);
}

void write_printer_release(struct write_printer *printer)
{
	trail_cursor_destroy(printer->cursor);
	source_text_release(&printer->sources);
}

/* Otherwise the bytes were there from the start, and no code has a part in it. */
static bool has_site(const struct write_view *view)
{
	enum writer writer = view->hit->writer;
	return writer == WRITER_LOADING || writer == WRITER_MAPPING
		       ? view->site.system_call && strncmp(view->site.system_call, "exec", 4) != 0
		       : writer != WRITER_NONE;
}

struct trail_error *write_view_make(struct write_printer *printer, struct location location,
				    const struct watch_hit *hit, bool with_stack,
				    struct write_view *out)
{
	*out = (struct write_view){location, hit, .site.position = hit->position};
	struct trail_error *err =
		hit->writer ? write_locate(printer->cursor, hit->writer, hit->position, &out->site)
			    : NULL;
	if (err || !with_stack || !has_site(out))
		return err;
	err = stacks_at(printer->stacks, out->site.position, &out->stack);
	if (!out->site.size)
		out->site.place = out->stack.place;
	return err;
}

void write_view_release(struct write_view *view)
{
	call_stack_release(&view->stack);
}

void write_print_location(struct write_printer *printer, struct location location,
			  struct trail_position at)
{
	FILE *out = printer->out;
	if (location.is_register) {
		bool is_whole;
		const char *name = isa_slice_name(location_slice(location), &is_whole);
		print_styled(out, STYLE_HEADING, "%s", name);
		if (!is_whole)
			print_styled(out, STYLE_HEADING, "+%" PRIu64 ":%" PRIu32, location.address,
				     location.size);
		return;
	}
	struct variable variable = {0};
	if (at.stream)
		trail_error_destroy(
			variable_at(printer->reader->symbols, at, location.address, &variable));
	print_styled(out, STYLE_HEADING, "0x%" PRIx64 ":%" PRIu32, location.address, location.size);
	AUTO_FREE char *name = variable.symbol ? name_demangled(variable.symbol, "") : NULL;
	if (name && variable.address == location.address)
		print_styled(out, STYLE_PLAIN, " (%s)", name);
	else if (name)
		print_styled(out, STYLE_PLAIN, " (%s+%" PRIu64 ")", name,
			     location.address - variable.address);
}

static const struct {
	const char *key;
	const char *text;
} writers[] = {
	[WRITER_NONE] = {"none", "never mapped"},
	[WRITER_INSTRUCTION] = {"instruction", "written"},
	[WRITER_KERNEL] = {"kernel", "written by the kernel"},
	[WRITER_LOADING] = {"loading", "loaded"},
	[WRITER_OTHERS] = {"other process", "changed by another process, and first seen so"},
	[WRITER_MAPPING] = {"mapping", "mapped"},
	[WRITER_UNMAPPING] = {"unmapping", "unmapped"},
	[WRITER_DISCARDING] = {"discarding", "discarded"},
	[WRITER_MOVING] = {"moving", "moved there"},
};

static void print_action(FILE *out, const struct write_view *view)
{
	const struct write_site *site = &view->site;
	bool is_signal = site->signal && view->hit->writer == WRITER_KERNEL;
	print_styled(out, STYLE_PLAIN, "%s", writers[view->hit->writer].text);
	if (site->system_call && has_site(view))
		print_styled(out, STYLE_EVENT, " in %s", site->system_call);
	if (is_signal)
		print_styled(out, STYLE_EVENT, "%s for the handler of %s",
			     site->system_call ? " or" : "", format_signal(site->signal).text);
}

void write_print_writer(struct write_printer *printer, const struct write_view *view)
{
	FILE *out = printer->out;
	enum writer writer = view->hit->writer;
	if (writer == WRITER_NONE)
		return print_line(out, STYLE_PLAIN, "was never mapped");
	if (!has_site(view))
		return print_line(out, STYLE_PLAIN, "was not written since %s",
				  view->site.position.index > 1 ? "the program was loaded"
								: "the recording began");
	const struct trail_stream *stream =
		trail_stream_find(printer->reader->trail, view->site.position.stream);
	print_styled(out, STYLE_PLAIN,
		     writer == WRITER_LOADING || writer == WRITER_MAPPING
			     ? "was not written since it was "
			     : "was ");
	print_action(out, view);
	print_styled(out, STYLE_PLAIN, " at ");
	print_styled(out, STYLE_POSITION, "%s", format_position(view->site.position).text);
	print_line(out, STYLE_PLAIN, ", in %s (pid %" PRIu32 ", tid %" PRIu32 ")", stream->name,
		   stream->pid, stream->tid);
}

/* A number, or else only the bytes that were written. */
static void print_value(FILE *out, const struct write_view *view, bool is_new, bool is_brief)
{
	const struct watch_hit *hit = view->hit;
	const uint8_t *bytes = is_new ? hit->new_bytes : hit->old_bytes;
	uint32_t size = view->location.size;
	if (!(is_new ? hit->is_mapped : hit->was_mapped)) {
		print_styled(out, STYLE_FAINT, "none");
		return;
	}
	uint32_t start = size > sizeof(uint64_t) ? hit->start : 0;
	uint32_t count = size > sizeof(uint64_t) ? hit->end - start : size;
	if (count > sizeof(uint64_t)) {
		for (uint32_t i = 0; i < count && i < SHOWN_BYTES_MAX; i++)
			print_styled(out, STYLE_PLAIN, i ? " %02x" : "%02x", bytes[start + i]);
		print_styled(out, STYLE_FAINT, "%s", count > SHOWN_BYTES_MAX ? " ..." : "");
		return;
	}
	uint64_t value = load_le(bytes + start, count);
	uint64_t sign = (uint64_t)1 << (8 * count - 1);
	int64_t number = (int64_t)((value ^ sign) - sign);
	print_styled(out, STYLE_PLAIN, "0x%" PRIx64, value);
	if (!is_brief && value > 9 && number >= INT32_MIN && number <= INT32_MAX)
		print_styled(out, STYLE_FAINT, " (%" PRId64 ")", number);
}

static void print_source(struct write_printer *printer, struct stack_place place)
{
	const char *file;
	uint32_t line;
	if (!symbols_line(printer->reader->symbols, place.module, place.offset, &file, &line))
		return;
	const struct trail_module *module = trail_module_find(printer->reader->trail, place.module);
	const char *text =
		source_text_line(&printer->sources, printer->reader->trail, module, file, line);
	print_styled(printer->out, STYLE_FAINT, "  line  ");
	print_styled(printer->out, STYLE_SOURCE, "%s:%" PRIu32, text_base_name(file), line);
	print_line(printer->out, STYLE_PLAIN, "%s%s", text ? "  " : "", text ? text : "");
}

void write_print_details(struct write_printer *printer, const struct write_view *view)
{
	FILE *out = printer->out;
	const struct watch_hit *hit = view->hit;
	if (hit->writer == WRITER_NONE)
		return;
	if (has_site(view) && view->site.place.address)
		print_source(printer, view->site.place);
	if (hit->writer == WRITER_INSTRUCTION && view->site.size) {
		struct isa_instruction instruction;
		isa_disassemble(TRAIL_ISA_X86_64, view->site.bytes, view->site.size,
				view->site.place.address, &instruction);
		print_styled(out, STYLE_FAINT, "  by    ");
		print_line(out, STYLE_PLAIN, "%s", instruction.text);
	}
	if (hit->end - hit->start < view->location.size) {
		print_styled(out, STYLE_FAINT, "  part  ");
		print_line(out, STYLE_PLAIN, "%" PRIu32 " byte%s at offset %" PRIu32,
			   hit->end - hit->start, format_plural(hit->end - hit->start), hit->start);
	}
	for (int is_new = !hit->was_mapped || !has_site(view); is_new <= 1; is_new++) {
		print_styled(out, STYLE_FAINT, is_new ? "  new   " : "  old   ");
		print_value(out, view, is_new, false);
		print_newline(out);
	}
	if (hit->is_shared)
		print_line(
			out, STYLE_WARNING,
			"  This memory is shared: another process's write shows only once this one "
			"looks.");
}

void write_print_row(struct write_printer *printer, const struct write_view *view)
{
	FILE *out = printer->out;
	struct stack_place place = view->site.place;
	print_spaces(out,
		     POSITION_COLUMNS - print_styled(out, STYLE_POSITION, "%s ",
						     format_position(view->site.position).text));
	if (view->location.size > sizeof(uint64_t))
		print_styled(out, STYLE_FAINT, "+%" PRIu32 ": ", view->hit->start);
	print_value(out, view, false, true);
	print_styled(out, STYLE_FAINT, " -> ");
	print_value(out, view, true, true);
	if (view->hit->writer != WRITER_INSTRUCTION) {
		print_spaces(out, 2);
		print_action(out, view);
	}
	if (has_site(view) && place.address) {
		struct symbol_frame frame;
		symbols_frames(printer->reader->symbols, place.module, place.offset, &frame, 1);
		print_styled(out, STYLE_FUNCTION, "  %s", frame.function);
		if (frame.file)
			print_styled(out, STYLE_SOURCE, "  %s:%" PRIu32, text_base_name(frame.file),
				     frame.line);
	}
	print_newline(out);
}

void write_put_location(struct json_writer *json, struct location location)
{
	if (location.is_register) {
		bool is_whole;
		json_put_string(json, "register",
				isa_slice_name(location_slice(location), &is_whole));
		json_put_unsigned(json, "offset", is_whole ? 0 : location.address);
	} else {
		json_put_address(json, "address", location.address);
	}
	json_put_unsigned(json, "size", location.size);
}

static void put_value(struct json_writer *json, const char *key, const char *bytes_key,
		      const uint8_t *bytes, uint32_t size)
{
	char text[2 * WATCH_BYTES_MAX + 1];
	if (bytes && size <= sizeof(uint64_t))
		json_put_address(json, key, load_le(bytes, size));
	else
		json_put_null(json, key);
	json_put_string(json, bytes_key, bytes ? text_to_hex(bytes, size, text) : NULL);
}

static void put_site(struct json_writer *json, struct write_printer *printer,
		     const struct write_view *view)
{
	const struct write_site *site = &view->site;
	struct symbols *symbols = printer->reader->symbols;
	if (site->system_call)
		json_put_string(json, "syscall", site->system_call);
	if (site->signal)
		json_put_signed(json, "signal", site->signal);
	if (site->place.address) {
		struct symbol_frame frame;
		symbols_frames(symbols, site->place.module, site->place.offset, &frame, 1);
		json_put_address(json, "pc", site->place.address);
		json_put_string(json, "function", frame.function);
		if (frame.file) {
			json_put_string(json, "file", frame.file);
			json_put_unsigned(json, "line", frame.line);
		}
	}
	if (view->stack.depth)
		crash_put_stack(json, symbols, &view->stack);
}

void write_put(struct json_writer *json, struct write_printer *printer,
	       const struct write_view *view)
{
	const struct watch_hit *hit = view->hit;
	write_put_location(json, view->location);
	json_put_string(json, "writer", writers[hit->writer].key);
	if (hit->writer == WRITER_NONE)
		return json_put_null(json, "position");
	const struct trail_stream *stream =
		trail_stream_find(printer->reader->trail, view->site.position.stream);
	json_put_position(json, "position", view->site.position);
	json_put_unsigned(json, "stream", stream->id);
	json_put_unsigned(json, "pid", stream->pid);
	json_put_unsigned(json, "tid", stream->tid);
	put_value(json, "old", "old_bytes", hit->was_mapped ? hit->old_bytes : NULL,
		  view->location.size);
	put_value(json, "new", "new_bytes", hit->is_mapped ? hit->new_bytes : NULL,
		  view->location.size);
	json_put_unsigned(json, "written_offset", hit->start);
	json_put_unsigned(json, "written_size", hit->end - hit->start);
	if (hit->is_shared)
		json_put_bool(json, "shared", true);
	if (has_site(view))
		put_site(json, printer, view);
}
