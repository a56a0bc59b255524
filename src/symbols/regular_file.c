#include "symbols/regular_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file_time.h"

struct trail_error *regular_file_open(const char *path, int *descriptor, struct regular_file *out)
{
	struct stat status;
	if (stat(path, &status))
		return error_system(errno, "can't open %s", path);
	if (!S_ISREG(status.st_mode))
		return error_new(TRAIL_ERROR_FOREIGN, "%s is not a regular file", path);

	int opened = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (opened < 0)
		return error_system(errno, "can't open %s", path);
	if (fstat(opened, &status) || !S_ISREG(status.st_mode)) {
		close(opened);
		return error_new(TRAIL_ERROR_FOREIGN, "%s changed while it was opened", path);
	}
	*descriptor = opened;
	out->size = (uint64_t)status.st_size;
	out->modified = file_time(status.st_mtim);
	return NULL;
}
