/* The samples of a cut: all those of its threads, since a sample has no position. */
#ifndef EXPORT_CUT_SAMPLES_H
#define EXPORT_CUT_SAMPLES_H

#include "export/cut_code.h"

struct trail_error *cut_samples_write(struct export_job *job, struct cut_code *code,
				      struct trail_writer *writer);

#endif
