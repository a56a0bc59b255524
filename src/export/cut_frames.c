#include "export/cut_frames.h"

#include <stdlib.h>

#include "analysis/saved_frames.h"

static struct trail_error *append(void *writer, const struct sealed_chunk *sealed)
{
	return writer_add_sealed(writer, sealed);
}

struct trail_error *cut_frames_write(struct export_job *job, struct trail_writer *writer)
{
	struct frames_description description;
	struct frames_writer frames = {.append = append, .context = writer};
	struct trail_error *err = saved_frames_describe(job->trail, &description);
	if (!err && description.lines) {
		err = saved_frames_visit(job->trail, job->selection, frames_writer_add, &frames);
		err = err ? err : frames_writer_finish(&frames, &description);
	}
	free(description.lines);
	frames_writer_release(&frames);
	if (!err || trail_error_code(err) != TRAIL_ERROR_CORRUPT)
		return err;
	job->damage(job->context, err);
	return NULL;
}
