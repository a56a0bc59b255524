#include "cli/place_view.h"

#include <inttypes.h>

#include "base/text.h"
#include "cli/history_view.h"
#include "cli/terminal.h"
#include "symbols/source_text.h"

void place_print(struct symbols *symbols, struct stack_place place)
{
	struct symbol_frame frame;
	print_styled(stdout, STYLE_FUNCTION, "%s  ",
		     symbols_function(symbols, place.module, place.offset, NULL)->name);
	if (symbols_line(symbols, place.module, place.offset, &frame.file, &frame.line))
		print_styled(stdout, STYLE_SOURCE, "%s:%" PRIu32, text_base_name(frame.file),
			     frame.line);
	else if (!place.module || symbols_module_is_anonymous(symbols, place.module))
		print_styled(stdout, STYLE_FAINT, "at %#" PRIx64, place.address);
	else
		print_styled(stdout, STYLE_FAINT, "at %s+%#" PRIx64,
			     symbols_module_name(symbols, place.module), place.offset);
}

void place_print_source(const struct trail *trail, struct symbols *symbols,
			struct stack_place place, int indent)
{
	struct symbol_frame frame;
	if (!symbols_line(symbols, place.module, place.offset, &frame.file, &frame.line))
		return;
	struct source_text cache = {0};
	const char *text = source_text_line(&cache, trail, trail_module_find(trail, place.module),
					    frame.file, frame.line);
	if (text) {
		print_spaces(stdout, indent);
		print_line(stdout, STYLE_FAINT, "%s", text);
	}
	source_text_release(&cache);
}

void place_put(struct json_writer *json, struct symbols *symbols, struct stack_place place)
{
	struct symbol_frame frame;
	json_put_string(json, "function",
			symbols_function(symbols, place.module, place.offset, NULL)->name);
	history_put_place(json, symbols, place);
	if (symbols_line(symbols, place.module, place.offset, &frame.file, &frame.line)) {
		json_put_string(json, "file", frame.file);
		json_put_unsigned(json, "line", frame.line);
	}
}
