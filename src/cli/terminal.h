/* What commands print. Colour, the pager and progress appear only on a terminal. When the reader
 * of standard output goes away, the process ends quietly. */
#ifndef CLI_TERMINAL_H
#define CLI_TERMINAL_H

#include <backtrail/event.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "base/error.h"

enum style {
	STYLE_PLAIN,
	STYLE_HEADING,
	STYLE_FAINT,
	STYLE_POSITION,
	STYLE_FUNCTION,
	STYLE_SOURCE,
	STYLE_EVENT,
	STYLE_GOOD,
	STYLE_WARNING,
	STYLE_BAD,
};

/* Prints to stdout or stderr with every control character escaped, newlines too, so it is safe for
 * names from a traced program. Returns the columns that it took. */
PRINTF_LIKE(3, 4) int print_styled(FILE *out, enum style style, const char *format, ...);

/* The same, then a newline. */
PRINTF_LIKE(3, 4) void print_line(FILE *out, enum style style, const char *format, ...);

void print_newline(FILE *out);

/* Prints nothing if `count` is not positive. */
void print_spaces(FILE *out, int count);

/* "backtrail: MESSAGE" on stderr. While the pager is up, these wait until it closes. */
PRINTF_LIKE(1, 2) void print_notice(const char *format, ...);
PRINTF_LIKE(1, 2) void print_warning(const char *format, ...);

/* Prints and destroys the error. Returns EXIT_FAILURE. */
int print_error(struct trail_error *error);

/* Sends the rest of stdout through $PAGER, or less. Call it once the slow work is done. */
void terminal_page(void);

/* Flushes stdout and waits for the pager. Returns `status`, or a failure if output was lost.
 * main() calls it. */
int terminal_finish(int status);

/* A line on stderr that appears if the work takes a while. `progress_add` is for any thread. */
void progress_start(const char *label, uint64_t total);
void progress_add(uint64_t done);
void progress_stop(void);

/* Between terminal.c and progress.c. Erasing makes way for a message. */
bool terminal_shows_progress(void);
void progress_erase(void);

/* A small string, returned by value: print_styled(..., "%s", format_count(n).text). */
struct short_text {
	char text[40];
};

struct short_text format_count(uint64_t count);		 /* 1,234,567 */
struct short_text format_size(uint64_t bytes);		 /* 1.2 MB */
struct short_text format_duration(uint64_t nanoseconds); /* 12.3 ms */
struct short_text format_position(struct trail_position position);
struct short_text format_signal(int number); /* SIGSEGV, or "signal 99" */

/* The ending of a plural noun: "s", or nothing for 1. */
const char *format_plural(uint64_t count);

#endif
