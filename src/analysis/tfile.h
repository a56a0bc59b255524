/* GDB's trace file (the GDB manual, "Trace File Format"). Write the header, each frame, then the
 * end. The frames alone are also what qTBuffer serves. */
#ifndef ANALYSIS_TFILE_H
#define ANALYSIS_TFILE_H

#include "analysis/saved_frames.h"

/* GDB refuses a file with a line of 1,000 characters. */
#define TFILE_LINE_MAX 990

/* GDB refuses to open a tfile with the action `collect/s`, though it shows the strings without the
 * option. This takes it out of a line that defines one, and returns the line's new size. */
size_t tfile_drop_string_option(char *line, size_t size);

void tfile_put_header(struct bytes_out *out, const struct frames_description *description,
		      uint64_t frame_count);

/* Takes a saved frame. A tfile's registers are all or none, so any that it lacks become 0. */
void tfile_put_frame(struct bytes_out *out, const struct frames_description *description,
		     struct agent_bytes frame);

void tfile_put_end(struct bytes_out *out);

#endif
