/* The tracepoint frames of a cut. */
#ifndef EXPORT_CUT_FRAMES_H
#define EXPORT_CUT_FRAMES_H

#include "export/export.h"
#include "trail/writer.h"

/* Those in the selection, and those with no position. Damaged ones are reported and left out. */
struct trail_error *cut_frames_write(struct export_job *job, struct trail_writer *writer);

#endif
