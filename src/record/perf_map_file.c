#include "record/perf_map_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "base/cleanup.h"
#include "engine/perf_map_syntax.h"

#define FILE_BYTES_MAX ((uint64_t)256 << 20)
#define NANOSECONDS 1000000000
#define START_TIME_FIELD 22

static uint64_t read_clock(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * NANOSECONDS + (uint64_t)now.tv_nsec;
}

uint64_t perf_map_file_now(void)
{
	return read_clock(CLOCK_REALTIME_COARSE);
}

uint64_t perf_map_file_process_start(uint32_t pid)
{
	char text[1024];
	snprintf(text, sizeof(text), "/proc/%u/stat", pid);
	AUTO_CLOSE int descriptor = open(text, O_RDONLY | O_CLOEXEC);
	ssize_t size = descriptor < 0 ? 0 : read(descriptor, text, sizeof(text) - 1);
	text[size < 0 ? 0 : size] = '\0';
	/* The name, which is the second field, may hold anything. */
	const char *at = strrchr(text, ')');
	for (int field = 2; at && field < START_TIME_FIELD; field++)
		at = strchr(at + 1, ' ');
	if (!at)
		return perf_map_file_now();
	uint64_t tick = NANOSECONDS / (uint64_t)sysconf(_SC_CLK_TCK);
	return perf_map_file_now() - read_clock(CLOCK_BOOTTIME) + strtoull(at, NULL, 10) * tick -
	       tick;
}

static void note_user(struct perf_map_file *file)
{
	char path[PERF_MAP_PATH_BYTES];
	struct stat status;
	snprintf(path, sizeof(path), "/proc/%u", file->pid);
	if (stat(path, &status) == 0 && status.st_uid != 0)
		file->user = status.st_uid;
}

static bool is_trusted(const struct perf_map_file *file, int folder, const char *path,
		       struct statx *status)
{
	if (statx(folder, path, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH,
		  STATX_BASIC_STATS | STATX_BTIME, status) < 0)
		return false;
	struct statx_timestamp made =
		status->stx_mask & STATX_BTIME ? status->stx_btime : status->stx_mtime;
	uid_t owner = status->stx_uid;
	return S_ISREG(status->stx_mode) && status->stx_nlink <= 1 &&
	       (owner == 0 || owner == geteuid() || owner == file->user) &&
	       (uint64_t)made.tv_sec * NANOSECONDS + made.tv_nsec >= file->since;
}

void perf_map_file_read(struct perf_map_file *file, struct jit_names *names)
{
	char path[PERF_MAP_PATH_BYTES];
	struct statx status;
	perf_map_spell_path(file->pid, path);
	note_user(file);
	/* Opening a device may have effects, and the name may be given to another file meanwhile.
	 */
	if (!is_trusted(file, AT_FDCWD, path, &status))
		return;
	AUTO_CLOSE int descriptor =
		open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (descriptor < 0 || !is_trusted(file, descriptor, "", &status))
		return;

	if (status.stx_ino != file->inode || status.stx_size < file->offset) {
		jit_names_add_text(names, "\n", 1);
		file->inode = status.stx_ino;
		file->offset = 0;
	}
	char text[16384];
	for (ssize_t size;
	     file->total < FILE_BYTES_MAX &&
	     (size = pread(descriptor, text, sizeof(text), (off_t)file->offset)) > 0;) {
		jit_names_add_text(names, text, (size_t)size);
		file->offset += (uint64_t)size;
		file->total += (uint64_t)size;
	}
}
