/* The counts of each module that a job wants, with its source lines. */
#ifndef EXPORT_LINED_CODE_H
#define EXPORT_LINED_CODE_H

#include "export/sum.h"
#include "symbols/source_map.h"

typedef struct trail_error *lined_code_visitor(struct sum *sum, const struct export_job *job,
					       const struct counted_module *module,
					       const struct source_map *map);

/* It reads DWARF while it counts, and passes over modules that have none. */
struct trail_error *lined_code_visit(struct sum *sum, const struct export_job *job,
				     lined_code_visitor *visit);

#endif
