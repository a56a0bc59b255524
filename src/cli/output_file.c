#include "cli/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <unistd.h>

struct trail_error *output_check(const char *path, const char *trail_path)
{
	struct stat output;
	struct stat trail;
	if (stat(path, &output) == 0 && stat(trail_path, &trail) == 0 &&
	    output.st_dev == trail.st_dev && output.st_ino == trail.st_ino)
		return error_new(TRAIL_ERROR_ARGUMENT, "%s is the trail itself; name another file",
				 path);
	return NULL;
}

struct trail_error *output_open(const char *path, const char *trail_path, FILE **out)
{
	struct trail_error *error = output_check(path, trail_path);
	if (error)
		return error;

	/* It tells as much of the program as the trail does. */
	int descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	if (descriptor < 0)
		return error_system(errno, "can't create %s", path);
	*out = fdopen(descriptor, "w");
	if (*out)
		return NULL;
	close(descriptor);
	return error_no_memory();
}

struct trail_error *output_close(const char *path, FILE *out)
{
	int cause = errno;
	bool failed = ferror(out);
	if (fclose(out))
		return error_system(errno, "can't write %s", path);
	return failed ? error_system(cause ? cause : EIO, "can't write %s", path) : NULL;
}

struct trail_error *output_finish(const char *path, FILE *out, struct trail_error *error)
{
	struct trail_error *unwritten = output_close(path, out);
	trail_error_destroy(error ? unwritten : NULL);
	return error ? error : unwritten;
}
