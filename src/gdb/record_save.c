#include "gdb/record_save.h"

#include <errno.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "export/cut.h"
#include "gdb/history_limit.h"
#include "trail/copy.h"
#include "trail/threads.h"

static void pass_damage(void *context, struct trail_error *error)
{
	(void)context;
	trail_error_destroy(error);
}

static void pass_progress(uint64_t amount)
{
	(void)amount;
}

static void pass_bytes(void *context, uint64_t bytes)
{
	(void)context;
	(void)bytes;
}

static struct trail_error *write_cut(const struct target *target, int descriptor, const char *name)
{
	const struct trail *trail = target->trail;
	AUTO_FREE struct selection_range *ranges =
		calloc(trail_thread_count(trail) + 1, sizeof(*ranges));
	if (!ranges)
		return error_no_memory();
	struct selection selection = {ranges, 0};
	const struct trail_stream *stream;
	for (size_t i = 0; (stream = trail_thread_at(trail, i)); i++) {
		uint64_t to = MIN(stream->end, history_limit_of(target, stream->id));
		if (to >= stream->first)
			ranges[selection.count++] =
				(struct selection_range){stream->id, stream->first, to};
	}
	struct export_job job = {trail, .selection = &selection, .damage = pass_damage,
				 .progress = pass_progress};
	uint64_t bytes = 0;
	return cut_write(&job, descriptor, name, &bytes);
}

/* Even that of a trail which is still growing gets an index. */
static struct trail_error *write_copy(const struct trail *trail, int descriptor, const char *name)
{
	struct sink sink = {0};
	struct trail_error *err = copy_start(&(struct copy_job){trail, .progress = pass_bytes},
					     descriptor, name, &sink);
	if (!err)
		err = sink_finish(&sink);
	sink_release(&sink);
	return err;
}

static struct trail_error *write_file(const struct target *target, bool cuts, FILE **out)
{
	const char *name = "a temporary copy of the trail";
	FILE *file = tmpfile();
	if (!file)
		return error_system(errno, "can't create %s", name);
	struct trail_error *err = cuts ? write_cut(target, fileno(file), name)
				       : write_copy(target->trail, fileno(file), name);
	if (err)
		fclose(file);
	else
		*out = file;
	return err;
}

struct trail_error *record_save(const struct target *target, FILE **out, bool *is_cut)
{
	bool cuts = history_is_limited(target);
	struct trail_error *err = write_file(target, cuts, out);
	if (err && !cuts && trail_error_code(err) == TRAIL_ERROR_CORRUPT) {
		trail_error_destroy(err);
		cuts = true;
		err = write_file(target, cuts, out);
	}
	if (!err)
		*is_cut = cuts;
	return err;
}
