/* Writes to memory and registers, as text and as JSON. */
#ifndef CLI_WRITE_VIEW_H
#define CLI_WRITE_VIEW_H

#include "analysis/chain.h"
#include "base/json.h"
#include "cli/reader.h"
#include "symbols/source_text.h"

struct write_printer {
	struct reader *reader;
	FILE *out;
	struct stacks *stacks;
	struct trail_cursor *cursor;
	struct source_text sources;
};

/* A write, with what the flow says of it. */
struct write_view {
	struct location location;
	const struct watch_hit *hit;
	struct write_site site;
	struct call_stack stack; /* empty unless it was asked for */
};

/* Borrows `stacks`. Release the printer and the view even after a failure. */
struct trail_error *write_printer_start(struct reader *reader, struct stacks *stacks, FILE *out,
					struct write_printer *printer);
void write_printer_release(struct write_printer *printer);

struct trail_error *write_view_make(struct write_printer *printer, struct location location,
				    const struct watch_hit *hit, bool with_stack,
				    struct write_view *out);
void write_view_release(struct write_view *view);

/* "rax", or "8 bytes at 0x4040a0 (table+16)". */
void write_print_location(struct write_printer *printer, struct location location,
			  struct trail_position at);

/* Who wrote, and when: the end of a sentence such as "rax was last written". */
void write_print_writer(struct write_printer *printer, const struct write_view *view);

/* The instruction, the source line and the values, one a line. */
void write_print_details(struct write_printer *printer, const struct write_view *view);

/* One line of a list. */
void write_print_row(struct write_printer *printer, const struct write_view *view);

/* Both add members to the open object. */
void write_put_location(struct json_writer *json, struct location location);
void write_put(struct json_writer *json, struct write_printer *printer,
	       const struct write_view *view);

#endif
