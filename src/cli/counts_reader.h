/* What `cfg` and `regions` start from. */
#ifndef CLI_COUNTS_READER_H
#define CLI_COUNTS_READER_H

#include "analysis/graph.h"
#include "cli/reader.h"

/* Exact counts of the selection, or from a trail that has only samples, estimates. `source` borrows
 * `counts`. */
struct trail_error *reader_count_code(struct reader *reader, struct code_counts *counts,
				      struct graph_source *source);

#endif
