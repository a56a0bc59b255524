#include "analysis/tfile.h"

#include "base/cleanup.h"
#include "export/export.h"

struct tfile_export {
	FILE *out;
	struct frames_description description;
	struct bytes_out bytes;
};

static struct trail_error *flush(struct tfile_export *export)
{
	if (export->bytes.failed)
		return error_no_memory();
	if (!ferror(export->out))
		fwrite(export->bytes.data, 1, export->bytes.size, export->out);
	export->bytes.size = 0;
	return NULL;
}

static struct trail_error *count_frame(void *count, struct agent_bytes frame)
{
	(void)frame;
	++*(uint64_t *)count;
	return NULL;
}

static struct trail_error *write_frame(void *context, struct agent_bytes frame)
{
	struct tfile_export *export = context;
	tfile_put_frame(&export->bytes, &export->description, frame);
	return flush(export);
}

struct trail_error *export_tfile_check(const struct trail *trail)
{
	if (trail_info(trail)->parts & TRAIL_PART_FRAMES)
		return NULL;
	return error_new(TRAIL_ERROR_UNSUPPORTED,
			 "%s has no tracepoint frames; collect some in `backtrail gdb`, and save "
			 "them with `tsave -r NAME.trail`",
			 trail_info(trail)->path);
}

struct trail_error *export_tfile(struct export_job *job)
{
	struct tfile_export export = {.out = job->out};
	struct trail_error *err = export_tfile_check(job->trail);
	err = err ? err : saved_frames_describe(job->trail, &export.description);
	err = err ? err : saved_frames_visit(job->trail, job->selection, count_frame, &job->frames);
	if (!err) {
		tfile_put_header(&export.bytes, &export.description, job->frames);
		err = saved_frames_visit(job->trail, job->selection, write_frame, &export);
	}
	if (!err) {
		tfile_put_end(&export.bytes);
		err = flush(&export);
	}
	free(export.description.lines);
	bytes_release(&export.bytes);
	return err;
}
