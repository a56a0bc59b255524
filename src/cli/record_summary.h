/* What a command that records says at its end, on standard error. */
#ifndef CLI_RECORD_SUMMARY_H
#define CLI_RECORD_SUMMARY_H

#include "record/record.h"

void record_print_summary(const struct record_options *options,
			  const struct record_outcome *outcome);

/* `err` may be NULL. */
void record_print_summary_json(const struct record_outcome *outcome, const struct trail_error *err);

#endif
