/* A profile as text or JSON. */
#ifndef CLI_REPORT_VIEW_H
#define CLI_REPORT_VIEW_H

#include "analysis/profile.h"
#include "base/json.h"
#include "cli/follow.h"

struct report {
	const struct reader *reader;
	struct profile profile;
	enum profile_grouping grouping;
	size_t shown;	    /* how many of its rows */
	bool distributions; /* the user asked about particular functions */
	bool has_times;	    /* in nanoseconds, be they estimates */
	bool timed;	    /* some were measured, and time off the CPU is known */
};

struct report_percentile {
	const char *name;
	unsigned thousandths;
};

/* Ends with {0}. */
extern const struct report_percentile report_percentiles[];

/* Both are by enum profile_grouping: what --by takes, and the key of the rows in JSON. */
extern const char *const report_groupings[];
extern const char *const report_keys[];

/* How many of so many rows --limit allows. */
size_t report_rows_shown(const struct reader *reader, size_t count);

/* Keeps a report that is followed from being printed faster than it can be read. */
struct report_pace {
	uint64_t printed_at;
	bool is_stale;
	bool has_printed;
};

/* If it is time to print it again, makes way for that. */
bool report_is_due(struct report_pace *pace, struct growth *growth, bool changed);

void report_print_name(const struct reader *reader, enum profile_grouping grouping,
		       const struct profile_row *row);
void report_put_identity(struct json_writer *json, const struct reader *reader,
			 enum profile_grouping grouping, const struct profile_row *row);
void report_print_omitted(enum profile_grouping grouping, size_t count);

void report_print_text(const struct report *report);
void report_print_json(const struct report *report);

#endif
