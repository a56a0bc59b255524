/* What calls that change mappings do to memory, and keeping the files that they map. */
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <time.h>
#include <unistd.h>

#include "base/file_time.h"
#include "engine/runtime/channel.h"
#include "engine/runtime/guest_memory.h"
#include "engine/runtime/regions.h"
#include "engine/state/shared.h"
#include "engine/state/state.h"
#include "engine/state/views.h"
#include "engine/sys.h"

#define KEPT_BYTES_MAX ((uint64_t)16 << 30)
#define SPARSE_BYTES_MIN ((uint64_t)64 << 20)
#define BLOCK_BYTES 512
#define SETTLED_SECONDS 60
#define ADVICE_GUARD_INSTALL 102
#define ZERO_DEVICE 0x105

static struct ranges wiped_ranges;

static void log_pieces(struct thread *thread, int file, uint32_t id, uint64_t first, uint64_t end)
{
	for (uint64_t piece = first; piece < end; piece++) {
		uint8_t *room = log_open_bulk(thread, FILE_PIECE_BYTES);
		long size = SYS(pread64, file, room, FILE_PIECE_BYTES, piece * FILE_PIECE_BYTES);
		if (size < 0)
			state_end(thread, "a mapped file can't be read");
		if (size <= 0)
			return;
		log_close_bulk(thread, RECORD_FILE,
			       (struct record_bulk){0, (uint32_t)size, id, (uint32_t)piece});
	}
}

/* Replay takes what is not kept for zeros. */
static void log_used_pieces(struct thread *thread, int file, uint32_t id, uint64_t first,
			    uint64_t end)
{
	long position = SYS(lseek, file, 0, SEEK_CUR);
	while (first < end) {
		long data = SYS(lseek, file, first * FILE_PIECE_BYTES, SEEK_DATA);
		long hole = data < 0 ? data : SYS(lseek, file, data, SEEK_HOLE);
		SYS(lseek, file, position, SEEK_SET);
		if (hole < 0) {
			if (data != -ENXIO)
				log_pieces(thread, file, id, first, end);
			return;
		}
		first = ((uint64_t)hole + FILE_PIECE_BYTES - 1) / FILE_PIECE_BYTES;
		log_pieces(thread, file, id, (uint64_t)data / FILE_PIECE_BYTES,
			   first < end ? first : end);
	}
}

void state_log_file(struct thread *thread, uint64_t start, uint64_t size, int file, uint64_t offset)
{
	struct request *request = &thread->channel->request;
	struct stat status = {0};
	SYS(fstat, file, &status);
	if (!S_ISREG(status.st_mode)) {
		STATE_LOG(thread, STATE_MAP, start, size);
		if (status.st_rdev != ZERO_DEVICE)
			state_log_memory(thread, start, size, STATE_BY_LOADING);
		return;
	}
	uint64_t end =
		offset + size < (uint64_t)status.st_size ? offset + size : (uint64_t)status.st_size;
	uint64_t kept = end > offset ? end - offset : 0;
	uint64_t used = (uint64_t)status.st_blocks * BLOCK_BYTES;
	bool is_sparse = kept >= SPARSE_BYTES_MIN && used < kept / 2;
	if ((is_sparse ? used : kept) > KEPT_BYTES_MAX || offset + size > STATE_FILE_BYTES_MAX) {
		state_end(thread, "a mapping of a file takes over 16 GB, or lies past 1 TB");
		return;
	}
	request->file =
		(struct file_version){status.st_dev, status.st_ino, (uint64_t)status.st_size,
				      file_time(status.st_mtim), file_time(status.st_ctim)};
	request->first_piece = offset / FILE_PIECE_BYTES;
	request->end_piece = (end + FILE_PIECE_BYTES - 1) / FILE_PIECE_BYTES;
	int64_t id = channel_ask(thread->channel, REQUEST_FILE);
	if (id <= 0) {
		state_end(thread, "the recorder could not keep a mapped file");
		return;
	}
	(is_sparse ? log_used_pieces : log_pieces)(thread, file, (uint32_t)id, request->first_piece,
						   request->end_piece);
	views_add(start, size, &status, offset);
	STATE_LOG(thread, STATE_MAP, start, size, 0, (uint64_t)id, offset);
}

/* The regions know what the kernel really granted. */
void state_log_access(struct thread *thread, uint64_t start, uint64_t size)
{
	for (uint64_t at = start; state_is_on;) {
		const struct region *region = regions_next(at);
		if (!region || region->start >= start + size)
			return;
		uint64_t from = region->start > at ? region->start : at;
		at = region->end < start + size ? region->end : start + size;
		if (region->flags & REGION_EXECUTABLE)
			STATE_LOG(thread, STATE_PROTECT, from, at - from,
				  STATE_EXECUTABLE |
					  (region->flags & (REGION_WRITABLE | REGION_SHARED)
						   ? STATE_CHANGING
						   : 0u));
		if (at == start + size)
			return;
	}
}

static void forget(uint64_t start, uint64_t size)
{
	ranges_remove(&view_ranges, start, start + size);
	ranges_remove(&wiped_ranges, start, start + size);
	ranges_remove(&shared_ranges, start, start + size);
}

/* Code can't be hidden, and may read the constants beside it. */
static void log_if_shared_code(struct thread *thread, struct range range)
{
	if (range.value & PROT_EXEC)
		state_log_memory(thread, range.start, range.end - range.start, STATE_BY_OTHERS);
}

static void add_shared(struct thread *thread, uint64_t start, uint64_t size, uint64_t protection)
{
	shared_expose_all();
	ranges_set(&shared_ranges, (struct range){start, start + size, protection});
	STATE_LOG(thread, STATE_MAP, start, size);
	log_if_shared_code(thread, (struct range){start, start + size, protection});
}

/* Locales and caches are mapped shared, and watching each load from them would be very slow. */
static bool is_settled(uint64_t file)
{
	struct stat status = {0};
	struct statfs system = {0};
	struct timespec now = {0};
	SYS(fstat, file, &status);
	SYS(fstatfs, file, &system);
	SYS(clock_gettime, CLOCK_REALTIME, &now);
	return S_ISREG(status.st_mode) && (SYS(fcntl, file, F_GETFL) & O_ACCMODE) == O_RDONLY &&
	       system.f_type != TMPFS_MAGIC && now.tv_sec - status.st_mtim.tv_sec > SETTLED_SECONDS;
}

static void log_mmap(struct thread *thread, const uint64_t *arguments, uint64_t start)
{
	uint64_t size = page_up(arguments[1]);
	bool is_anonymous = arguments[3] & MAP_ANONYMOUS;
	forget(start, size);
	bool may_change = !is_anonymous && !is_settled(arguments[4]);
	struct stat status;
	if (may_change)
		views_expect_changes();
	if ((arguments[3] & MAP_SHARED) && (is_anonymous || may_change)) {
		add_shared(thread, start, size, arguments[2]);
		if (may_change && SYS(fstat, arguments[4], &status) == 0)
			views_add(start, size, &status, arguments[5]);
	} else if (is_anonymous) {
		STATE_LOG(thread, STATE_MAP, start, size);
	} else {
		state_log_file(thread, start, size, (int)arguments[4], arguments[5]);
	}
	state_log_access(thread, start, size);
}

static void log_mremap(struct thread *thread, const uint64_t *arguments, uint64_t start)
{
	uint64_t old = arguments[0];
	uint64_t old_size = page_up(arguments[1]);
	uint64_t size = page_up(arguments[2]);
	bool keeps_old = arguments[3] & MREMAP_DONTUNMAP;
	const struct range *shared = ranges_find(&shared_ranges, old, old + 1);
	uint64_t protection = shared ? shared->value : 0;
	const struct range *view = ranges_find(&view_ranges, old, old + 1);
	struct range moved = view ? *view : (struct range){0};
	if (!keeps_old)
		forget(old, old_size);
	forget(start, size);
	if (old_size)
		STATE_LOG(thread, STATE_MOVE, old, old_size, start, size, keeps_old);
	else
		STATE_LOG(thread, STATE_MAP, start, size);
	if (shared)
		ranges_set(&shared_ranges, (struct range){start, start + size, protection});
	if (view)
		ranges_set(&view_ranges,
			   (struct range){start, start + size, moved.value + start - old,
					  moved.file, moved.has_changed});
	if (size > old_size && (shared ? protection & PROT_EXEC : view != NULL))
		state_log_memory(thread, start + old_size, size - old_size, STATE_BY_LOADING);
	state_log_access(thread, start, size);
}

static void log_mprotect(struct thread *thread, const uint64_t *arguments, long result)
{
	uint64_t start = arguments[0];
	uint64_t end = start + page_up(arguments[1]);
	if (start % PAGE_BYTES || end <= start || end > (uint64_t)1 << 47)
		return;
	for (size_t i = shared_ranges.count; result == 0 && i-- > 0;) {
		struct range range = range_clip(shared_ranges.items[i], start, end);
		if (range.start >= range.end || range.value == arguments[2])
			continue;
		range.value = arguments[2];
		ranges_set(&shared_ranges, range);
		log_if_shared_code(thread, range);
		i = shared_ranges.count;
	}
	views_refresh(thread, start, end);
	STATE_LOG(thread, STATE_PROTECT, start, end - start, 0);
	if (arguments[2] & PROT_GROWSDOWN)
		state_log_access(thread, 0, end);
	else
		state_log_access(thread, start, end - start);
}

/* madvise goes up the range, and stops at a mapping that refuses. Asking again for less discards
 * nothing more, and tells how far it got. */
static uint64_t find_discarded_size(struct thread *thread, const uint64_t *arguments)
{
	uint64_t done = 0;
	for (uint64_t failing = page_up(arguments[1]); failing - done > PAGE_BYTES;) {
		uint64_t middle = page_down(done + (failing - done) / 2);
		long result = gate_call(SYS_madvise,
					(const uint64_t[6]){arguments[0], middle, arguments[2]});
		if (result == CALL_NOT_STARTED) {
			state_log_memory(thread, arguments[0] + done, failing - done,
					 STATE_BY_KERNEL);
			break;
		}
		*(result == 0 || result == -ENOMEM ? &done : &failing) = middle;
	}
	return done;
}

static void log_madvise(struct thread *thread, const uint64_t *arguments, long result)
{
	uint64_t size = result == 0 || result == -ENOMEM ? page_up(arguments[1]) : 0;
	switch (arguments[2]) {
	case MADV_DONTNEED:
	case MADV_DONTNEED_LOCKED:
	case MADV_REMOVE:
	case ADVICE_GUARD_INSTALL:
		if (result == -EINVAL && page_up(arguments[1]))
			size = find_discarded_size(thread, arguments);
		if (size)
			STATE_LOG(thread, STATE_DISCARD, arguments[0], size);
		views_refresh(thread, arguments[0], arguments[0] + size);
		break;
	case MADV_WIPEONFORK:
		ranges_set(&wiped_ranges, (struct range){arguments[0], arguments[0] + size});
		break;
	case MADV_KEEPONFORK:
		ranges_remove(&wiped_ranges, arguments[0], arguments[0] + size);
		break;
	default:
		break;
	}
}

void state_log_wiped(struct thread *thread)
{
	for (size_t i = 0; i < wiped_ranges.count; i++) {
		const struct range *range = &wiped_ranges.items[i];
		STATE_LOG(thread, STATE_DISCARD, range->start, range->end - range->start);
	}
}

static void log_brk(struct thread *thread, uint64_t old_end, uint64_t end)
{
	if (end > old_end)
		STATE_LOG(thread, STATE_MAP, old_end, end - old_end);
	else if (end < old_end)
		STATE_LOG(thread, STATE_UNMAP, end, old_end - end);
}

static void log_shmat(struct thread *thread, const uint64_t *arguments, uint64_t start)
{
	struct shmid_ds status = {0};
	SYS(shmctl, arguments[0], IPC_STAT, &status);
	uint64_t size = page_up(status.shm_segsz);
	forget(start, size);
	add_shared(thread, start, size,
		   PROT_READ | (arguments[2] & SHM_RDONLY ? 0 : PROT_WRITE) |
			   (arguments[2] & SHM_EXEC ? PROT_EXEC : 0));
	state_log_access(thread, start, size);
}

/* shmdt gives no size, but what it took is no longer mapped. */
static void log_shmdt(struct thread *thread, uint64_t at)
{
	for (const struct range *range; (range = ranges_find(&shared_ranges, at, at + 1));) {
		uint64_t size = range->end - at;
		if (SYS(msync, at, PAGE_BYTES, MS_ASYNC) == 0)
			return;
		forget(at, size);
		STATE_LOG(thread, STATE_UNMAP, at, size);
		at += size;
	}
}

void state_log_mapping_call(struct thread *thread, const struct state_call *call, long result)
{
	const uint64_t *arguments = call->note.arguments;
	uint64_t number = call->note.number;
	if (number == SYS_mprotect || number == SYS_pkey_mprotect)
		log_mprotect(thread, arguments, result);
	else if (number == SYS_madvise)
		log_madvise(thread, arguments, result);
	if (sys_failed(result))
		return;
	switch (number) {
	case SYS_mmap:
		log_mmap(thread, arguments, (uint64_t)result);
		break;
	case SYS_munmap:
		forget(arguments[0], page_up(arguments[1]));
		STATE_LOG(thread, STATE_UNMAP, arguments[0], page_up(arguments[1]));
		break;
	case SYS_mremap:
		log_mremap(thread, arguments, (uint64_t)result);
		break;
	case SYS_brk:
		log_brk(thread, page_up(call->old_break), page_up((uint64_t)result));
		break;
	case SYS_shmat:
		log_shmat(thread, arguments, (uint64_t)result);
		break;
	case SYS_shmdt:
		log_shmdt(thread, arguments[0]);
		break;
	default:
		return;
	}
	if (shared_ranges.overflowed || view_ranges.overflowed || wiped_ranges.overflowed)
		state_end(thread, "there are over 16,384 shared or file mappings");
}
