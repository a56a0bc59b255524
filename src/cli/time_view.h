/* Times and durations, as text and as JSON. An estimate starts with "~". */
#ifndef CLI_TIME_VIEW_H
#define CLI_TIME_VIEW_H

#include "analysis/stopwatch.h"
#include "base/json.h"
#include "cli/terminal.h"

struct short_text time_text(uint64_t nanoseconds, bool estimated);

/* Seconds into the recording, always of one width below 1,000. */
struct short_text time_moment_text(struct trail_moment moment);

/* "5.1 ms", or "5.1 ms, 5.0 ms off CPU". */
void time_print(FILE *out, enum style style, struct duration duration);

/* `off_cpu_ns` is null unless the trail is `timed`. */
void time_put(struct json_writer *json, const char *key, struct duration duration, bool timed);

#endif
