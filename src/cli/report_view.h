/* A profile as text or JSON. */
#ifndef CLI_REPORT_VIEW_H
#define CLI_REPORT_VIEW_H

#include "analysis/profile.h"
#include "cli/reader.h"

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

void report_print_text(const struct report *report);
void report_print_json(const struct report *report);

#endif
