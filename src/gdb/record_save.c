#include "gdb/record_save.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>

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
	struct export_job job = {trail, &selection, .damage = pass_damage,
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

static struct trail_error *check_path(const char *path, const char *trail_path)
{
	struct stat old;
	struct stat trail;
	if (stat(path, &old) < 0)
		return NULL;
	if (!S_ISREG(old.st_mode))
		return error_new(TRAIL_ERROR_ARGUMENT, "%s is no ordinary file; name another",
				 path);
	if (stat(trail_path, &trail) == 0 && old.st_dev == trail.st_dev &&
	    old.st_ino == trail.st_ino)
		return error_new(TRAIL_ERROR_ARGUMENT, "%s is the trail itself; name another file",
				 path);
	return NULL;
}

struct trail_error *record_save(const struct target *target, const char *path)
{
	const struct trail_info *info = trail_info(target->trail);
	struct trail_error *err = check_path(path, info->path);
	if (err)
		return err;
	char *name = NULL;
	if (asprintf(&name, "%s.XXXXXX", path) < 0)
		return error_no_memory();
	AUTO_FREE char *unfinished = name;
	int descriptor = mkostemp(unfinished, O_CLOEXEC);
	if (descriptor < 0)
		return error_system(errno, "can't create %s", path);

	err = history_is_limited(target) || info->damaged
		      ? write_cut(target, descriptor, path)
		      : write_copy(target->trail, descriptor, path);
	if ((close(descriptor) < 0 || (!err && rename(unfinished, path) < 0)) && !err)
		err = error_system(errno, "can't write %s", path);
	if (err)
		unlink(unfinished);
	return err;
}
