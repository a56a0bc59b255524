/* Events, as text and as JSON. `result` is a system call's, or NULL if it is not at hand. */
#ifndef CLI_EVENT_VIEW_H
#define CLI_EVENT_VIEW_H

#include <backtrail/event.h>

#include "base/json.h"
#include "cli/terminal.h"

/* Prints part of a line. */
void event_print(FILE *out, const struct trail_event *event, const int64_t *result);

/* "SIGSEGV (address not mapped: 0x8)" */
void event_print_signal(FILE *out, const struct trail_event *signal);

/* "exited with code 3" or "killed by SIGKILL" */
void event_print_exit(FILE *out, const struct trail_event *exit);

/* Adds members to the open object. */
void event_put(struct json_writer *json, const struct trail_event *event, const int64_t *result);

/* {"code": N}, {"signal": N, "name": NAME}, or null if `exit` is NULL. */
void event_put_exit(struct json_writer *json, const char *key, const struct trail_event *exit);

const char *event_origin_name(enum trail_origin origin);
const char *event_exception_name(enum trail_exception_type type);
const char *event_gap_name(enum trail_gap_reason reason);

/* In hex. */
struct short_text event_access_value(const struct trail_event *access);

#endif
