#include "engine/state/views.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <unistd.h>

#include "engine/runtime/cache.h"
#include "engine/runtime/guest_memory.h"
#include "engine/state/shared.h"
#include "engine/sys.h"

#define WHOLE_FILE STATE_FILE_BYTES_MAX

struct ranges view_ranges;
static bool expects_changes;

/* If two files were to collide, more would be logged, and none of it wrong. */
static uint64_t identity_of(const struct stat *status)
{
	return status->st_dev * 0x9e3779b97f4a7c15u + status->st_ino;
}

void views_add(uint64_t start, uint64_t size, const struct stat *status, uint64_t offset)
{
	ranges_set(&view_ranges,
		   (struct range){start, start + size, start - offset, identity_of(status)});
}

void views_expect_changes(void)
{
	expects_changes = true;
}

/* Hidden memory is logged as it is read. */
static void log_unhidden(struct thread *thread, struct range range, enum state_writer writer)
{
	while (range.start < range.end) {
		const struct range *shared =
			ranges_find(&shared_ranges, range.start, range.start + 1);
		uint64_t end = shared && shared->end < range.end ? shared->end : range.end;
		if (!shared_is_hidden(shared))
			state_log_memory(thread, range.start, end - range.start, writer);
		range.start = end;
	}
}

static void log_change(struct thread *thread, uint64_t file, uint64_t offset, uint64_t size,
		       const struct range *source)
{
	for (size_t i = 0; i < view_ranges.count; i++) {
		struct range *view = &view_ranges.items[i];
		if (view->file != file || view == source)
			continue;
		uint64_t first = view->start - view->value;
		struct range part = range_clip((struct range){first, view->end - view->value},
					       offset, offset + size);
		if (part.start >= part.end)
			continue;
		part = (struct range){part.start + view->value, part.end + view->value};
		view->has_changed = true;
		log_unhidden(thread, part, source ? STATE_BY_OTHERS : STATE_BY_KERNEL);
		/* Replay will run the new bytes. Code that has a shared view checks itself. */
		if (!source) {
			space_lock();
			cache_forget_range(part.start, part.end);
			space_unlock();
		}
	}
}

void views_follow_store(struct thread *thread, uint64_t address, uint64_t size)
{
	const struct range *view = ranges_find(&view_ranges, address, address + 1);
	if (view)
		log_change(thread, view->file, address - view->value, size, view);
}

void views_refresh(struct thread *thread, uint64_t start, uint64_t end)
{
	for (size_t i = 0; i < view_ranges.count; i++) {
		if (view_ranges.items[i].has_changed)
			log_unhidden(thread, range_clip(view_ranges.items[i], start, end),
				     STATE_BY_KERNEL);
	}
}

static bool is_mapped(const struct stat *status)
{
	for (size_t i = 0; S_ISREG(status->st_mode) && i < view_ranges.count; i++) {
		if (view_ranges.items[i].file == identity_of(status))
			return true;
	}
	return false;
}

/* `end` is where the write ended, or negative if that is the descriptor's position. */
static void follow_write(struct thread *thread, uint64_t file, int64_t end, uint64_t size)
{
	struct stat status = {0};
	if (!expects_changes || !size || SYS(fstat, file, &status) < 0 || !is_mapped(&status))
		return;
	if (SYS(fcntl, file, F_GETFL) & O_APPEND)
		end = status.st_size;
	else if (end < 0)
		end = SYS(lseek, file, 0, SEEK_CUR);
	log_change(thread, identity_of(&status), (uint64_t)end - size, size, NULL);
}

static void follow_transfer(struct thread *thread, uint64_t file, uint64_t end_at, uint64_t size)
{
	int64_t end = -1;
	if (end_at)
		guest_read(&end, end_at, sizeof(end));
	follow_write(thread, file, end, size);
}

/* Pages past the end can't be read now, and are zeros if the file grows again. */
static void log_rewrite(struct thread *thread, const struct stat *status)
{
	uint64_t file = identity_of(status);
	log_change(thread, file, 0, WHOLE_FILE, NULL);
	for (size_t i = 0; i < view_ranges.count; i++) {
		struct range view = view_ranges.items[i];
		uint64_t size = page_up((uint64_t)status->st_size);
		uint64_t first = view.start - view.value;
		uint64_t start = view.start + (size > first ? size - first : 0);
		if (view.file != file || start >= view.end)
			continue;
		STATE_LOG(thread, STATE_MAP, start, view.end - start);
		state_log_access(thread, start, view.end - start);
	}
}

static void follow_rewrite(struct thread *thread, uint64_t file)
{
	struct stat status = {0};
	if (expects_changes && SYS(fstat, file, &status) == 0)
		log_rewrite(thread, &status);
}

static void follow_open(struct thread *thread, long file, uint64_t flags)
{
	struct stat status = {0};
	if (!(flags & (O_ACCMODE | O_TRUNC)) || SYS(fstat, file, &status) < 0 ||
	    !is_mapped(&status))
		return;
	expects_changes = true;
	if (flags & O_TRUNC)
		follow_rewrite(thread, (uint64_t)file);
}

void views_follow_call(struct thread *thread, const struct syscall_note *note, long result)
{
	const uint64_t *arguments = note->arguments;
	uint64_t size = (uint64_t)result;
	uint64_t flags = 0;
	struct stat status = {0};
	if (result < 0)
		return;
	switch (note->number) {
	case SYS_open:
	case SYS_openat:
		follow_open(thread, result, arguments[note->number == SYS_open ? 1 : 2]);
		break;
	case SYS_openat2:
		guest_read(&flags, arguments[2], sizeof(flags));
		follow_open(thread, result, flags);
		break;
	case SYS_creat:
		follow_open(thread, result, O_TRUNC);
		break;
	case SYS_write:
	case SYS_writev:
	case SYS_sendfile:
		follow_write(thread, arguments[0], -1, size);
		break;
	case SYS_pwrite64:
	case SYS_pwritev:
	case SYS_pwritev2:
		if (note->number == SYS_pwritev2 && (arguments[5] & RWF_APPEND))
			follow_rewrite(thread, arguments[0]);
		else
			follow_write(thread, arguments[0],
				     (int64_t)arguments[3] < 0 ? -1
							       : (int64_t)(arguments[3] + size),
				     size);
		break;
	case SYS_splice:
	case SYS_copy_file_range:
		follow_transfer(thread, arguments[2], arguments[3], size);
		break;
	case SYS_ftruncate:
	case SYS_fallocate:
		follow_rewrite(thread, arguments[0]);
		break;
	case SYS_ioctl:
		if ((uint32_t)arguments[1] == FICLONE || (uint32_t)arguments[1] == FICLONERANGE)
			follow_rewrite(thread, arguments[0]);
		break;
	case SYS_truncate:
		if (SYS(stat, arguments[0], &status) == 0)
			log_rewrite(thread, &status);
		break;
	default:
		break;
	}
}
