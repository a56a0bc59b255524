/* The crash report, as text and as JSON. */
#ifndef CLI_CRASH_VIEW_H
#define CLI_CRASH_VIEW_H

#include "analysis/crash.h"
#include "base/json.h"
#include "cli/reader.h"
#include "cli/write_view.h"

/* Prints the short report on stderr if the trail's first process died of a signal. Trouble with
 * the trail is only a warning. */
void crash_print_short(const char *trail_path);

struct crash_report {
	struct reader *reader;
	struct history_sources sources;
	struct crash crash; /* its stream is NULL if nothing in the selection died of a signal */

	/* The write that `record` traced the crash to. `role` is 0 if the trail has none. */
	enum cause_role role;
	struct write write;
	struct write_view write_view;
};

/* Release the report even after a failure. */
struct trail_error *crash_report_make(struct reader *reader, struct crash_report *out);
void crash_report_release(struct crash_report *report);

struct trail_error *crash_report_print(const struct crash_report *report);
void crash_report_put(struct json_writer *json, const struct crash_report *report);

/* "pointer", "return address" and so on. */
const char *crash_role_name(enum cause_role role);

/* Any stack, as the report shows them. */
void crash_print_stack(FILE *out, struct symbols *symbols, const struct call_stack *stack,
		       size_t most);
void crash_put_stack(struct json_writer *json, struct symbols *symbols,
		     const struct call_stack *stack);

#endif
