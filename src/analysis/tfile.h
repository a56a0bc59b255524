/* GDB's trace file (the GDB manual, "Trace File Format"). Write the header, each frame, then the
 * end. The frames alone are also what qTBuffer serves. */
#ifndef ANALYSIS_TFILE_H
#define ANALYSIS_TFILE_H

#include "analysis/saved_frames.h"

/* GDB refuses a file with a line of 1,000 characters. */
#define TFILE_LINE_MAX 990

void tfile_put_header(struct bytes_out *out, const struct frames_description *description,
		      uint64_t frame_count);

/* Takes a saved frame. A tfile's registers are all or none, so any that it lacks become 0. */
void tfile_put_frame(struct bytes_out *out, const struct frames_description *description,
		     struct agent_bytes frame);

void tfile_put_end(struct bytes_out *out);

#endif
