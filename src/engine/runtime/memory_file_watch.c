#include "engine/runtime/memory_file_watch.h"

#include <linux/magic.h>
#include <string.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "engine/runtime/cache.h"
#include "engine/state/state.h"
#include "engine/sys.h"
#include "engine/text.h"

static bool was_opened;

/* It may be another process's memory, or another file of /proc: forgetting code does no harm. */
static void note_write(uint64_t file, int64_t offset, uint64_t size)
{
	struct statfs system = {0};
	if (!was_opened || SYS(fstatfs, file, &system) < 0 || system.f_type != PROC_SUPER_MAGIC)
		return;
	uint64_t start =
		offset < 0 ? (uint64_t)SYS(lseek, file, 0, SEEK_CUR) - size : (uint64_t)offset;
	space_lock();
	cache_forget_range(start, start + size);
	space_unlock();
	state_log_memory(thread_current(), start, size, STATE_BY_KERNEL);
}

void memory_file_watch_call(uint64_t number, const uint64_t *arguments, const char *path,
			    long result)
{
	if (result < 0)
		return;
	if (number == SYS_open || number == SYS_openat || number == SYS_openat2)
		was_opened |= !strcmp(text_file_name(path), "mem");
	else if (number == SYS_write || number == SYS_writev)
		note_write(arguments[0], -1, (uint64_t)result);
	else if (number == SYS_pwrite64 || number == SYS_pwritev || number == SYS_pwritev2)
		note_write(arguments[0], (int64_t)arguments[3], (uint64_t)result);
}
