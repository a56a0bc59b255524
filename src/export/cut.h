/* Writing part of a trail as a new one, with the same positions. */
#ifndef EXPORT_CUT_H
#define EXPORT_CUT_H

#include "export/export.h"

/* Writes the job's selection to `descriptor`, and not to `job->out`. What is damaged becomes a gap.
 * `name` is for messages. */
struct trail_error *cut_write(struct export_job *job, int descriptor, const char *name,
			      uint64_t *bytes);

#endif
