/* What `info` found, as text and as JSON. */
#ifndef CLI_INFO_VIEW_H
#define CLI_INFO_VIEW_H

#include "analysis/summary.h"
#include "cli/crash_view.h"

/* The selected instructions that a CPU ran. */
uint64_t info_cpu_instructions(const struct reader *reader, uint32_t cpu);

/* Unless `all`, long lists are cut. */
struct trail_error *info_print_text(struct reader *reader, const struct summary *summary, bool all);

struct trail_error *info_print_json(struct reader *reader, const struct summary *summary,
				    const struct crash_report *crash);

#endif
