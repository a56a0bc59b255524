/* History's items, as text and as JSON. */
#ifndef CLI_HISTORY_VIEW_H
#define CLI_HISTORY_VIEW_H

#include "analysis/history.h"
#include "base/json.h"
#include "cli/reader.h"
#include "cli/terminal.h"
#include "isa/isa.h"
#include "symbols/source_text.h"

/* Set the first members and zero the rest. Release `sources` at the end. */
struct history_printer {
	struct reader *reader;
	FILE *out;
	enum history_view view;
	int margin;
	int position_width;
	bool names_streams; /* with a heading above each */
	bool has_clock;	    /* items have times */
	bool shows_times;   /* in a column of the text */

	struct json_writer json;
	struct source_text sources;
	uint32_t stream;   /* of the latest item */
	size_t edge_depth; /* of the tree at the left edge */
};

/* What the positions of these ranges need. */
int history_position_width(const struct selection *selection);

/* What those of threads need, which are shown as their CPUs'. */
int history_cpu_position_width(const struct trail *trail);

void history_print_item(struct history_printer *printer, const struct history_item *item);
void history_put_item(struct history_printer *printer, const struct history_item *item);

/* Prints the instruction's text, with the name of what it calls. Returns the columns it took. */
int history_print_instruction(struct history_printer *printer, const struct history_item *item);

/* "name+0x12". Returns the columns it took. */
int history_print_offset_name(FILE *out, enum style style, const struct symbol_function *function,
			      uint64_t offset);

/* Adds `address`, `module` and `offset` to the open object, unless the place is unknown. */
void history_put_place(struct json_writer *json, struct symbols *symbols, struct stack_place place);

#endif
