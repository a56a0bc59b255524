/* What `info` found, as text and as JSON. */
#ifndef CLI_INFO_VIEW_H
#define CLI_INFO_VIEW_H

#include "analysis/summary.h"
#include "cli/crash_view.h"

/* Unless `all`, long lists are cut. */
void info_print_text(const struct reader *reader, const struct summary *summary, bool all);

void info_print_json(const struct reader *reader, const struct summary *summary,
		     const struct crash_report *crash);

#endif
