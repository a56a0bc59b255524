/* Calls that change mappings. The lock is held across each, so that no thread can translate from
 * memory that the regions describe wrongly. */
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/resource.h>
#include <sys/shm.h>

#include "engine/runtime/cache.h"
#include "engine/runtime/clock.h"
#include "engine/runtime/guest_memory.h"
#include "engine/runtime/mappings.h"
#include "engine/runtime/syscalls.h"
#include "engine/sys.h"

#define STACK_BYTES_ASSUMED ((uint64_t)8 << 20)

/* Only then need the kernel be asked, since exec of a 64-bit program clears READ_IMPLIES_EXEC. */
static bool has_changed_personality;

long call_personality(struct thread *thread, uint64_t number, uint64_t *arguments)
{
	(void)thread;
	has_changed_personality = true;
	return gate_call(number, arguments);
}

/* What the kernel will really grant. */
static uint64_t implied(uint64_t protection)
{
	bool reading_executes = has_changed_personality && (protection & PROT_READ) &&
				(SYS(personality, 0xffffffff) & READ_IMPLIES_EXEC);
	return reading_executes ? protection | PROT_EXEC : protection;
}

/* With protection keys, code that is only executable could not be read to translate it. */
static uint64_t readable_if_code(uint64_t protection)
{
	return protection & PROT_EXEC ? protection | PROT_READ : protection;
}

static struct region span(uint64_t start, uint64_t size)
{
	return (struct region){.start = start, .end = page_up(start + size)};
}

/* A private page shows its file as that is now. Libraries are opened only for reading. */
static bool has_other_views(uint64_t options, uint64_t file)
{
	return (options & MAP_SHARED) ||
	       (!(options & MAP_ANONYMOUS) && (SYS(fcntl, file, F_GETFL) & O_ACCMODE) == O_RDWR);
}

long call_mmap(struct thread *thread, uint64_t number, uint64_t *arguments)
{
	uint64_t options = arguments[3];
	uint32_t flags =
		region_flags(implied(arguments[2]), has_other_views(options, arguments[4]));
	if (!flags && !(options & MAP_FIXED))
		return gate_call(number, arguments);

	arguments[2] = readable_if_code(arguments[2]);
	space_lock();
	long result = gate_call(number, arguments);
	if (!sys_failed(result)) {
		struct region region = span((uint64_t)result, arguments[1]);
		bool named = (flags & REGION_EXECUTABLE) && !(options & MAP_ANONYMOUS);
		region.flags = flags;
		region.offset = arguments[5];
		region.module = named ? module_of_file(thread, (int)arguments[4]) : 0;
		mappings_replace(thread, region, named ? thread->channel->request.path : NULL);
	}
	space_unlock();
	return result;
}

static bool touches_regions(struct region range)
{
	const struct region *next = regions_next(range.start);
	return next && next->start < range.end;
}

/* Most calls touch nothing that we track, and may block for long, so they go without the lock. */
static bool lock_if_tracked(struct region range)
{
	space_lock();
	bool tracked = touches_regions(range);
	if (!tracked)
		space_unlock();
	return tracked;
}

long call_munmap(struct thread *thread, uint64_t number, uint64_t *arguments)
{
	struct region range = span(arguments[0], arguments[1]);
	clock_note_unmapping(range.start, range.end);
	if (!lock_if_tracked(range))
		return gate_call(number, arguments);
	long result = gate_call(number, arguments);
	if (result == 0)
		mappings_replace(thread, range, NULL);
	space_unlock();
	return result;
}

/* mprotect goes up the range, and keeps what it has changed when it fails. Asking again for less
 * changes nothing more, and tells how far it got. False if a signal came first. */
static bool find_protected_end(uint64_t number, uint64_t *arguments, struct region *range)
{
	uint64_t failing = range->end;
	for (range->end = range->start; failing - range->end > PAGE_BYTES;) {
		uint64_t middle = page_down(range->end + (failing - range->end) / 2);
		arguments[1] = middle - range->start;
		long result = gate_call(number, arguments);
		if (result == CALL_NOT_STARTED)
			return false;
		*(result == 0 ? &range->end : &failing) = middle;
	}
	return true;
}

long call_mprotect(struct thread *thread, uint64_t number, uint64_t *arguments)
{
	struct region range = span(arguments[0], arguments[1]);
	uint64_t protection = implied(arguments[2]);
	if (protection & PROT_EXEC)
		space_lock();
	else if (!lock_if_tracked(range))
		return gate_call(number, arguments);

	arguments[2] = readable_if_code(arguments[2]);
	long result = gate_call(number, arguments);
	bool is_partial = (result == -ENOMEM || result == -EACCES) && range.start < range.end;
	if (is_partial && !find_protected_end(number, arguments, &range))
		result = CALL_NOT_STARTED;
	if (result == 0 && (arguments[2] & PROT_GROWSDOWN))
		range.start -= STACK_BYTES_ASSUMED;
	if (result == 0 || is_partial)
		mappings_protect(thread, range.start, range.end, protection);
	space_unlock();
	return result;
}

long call_mremap(struct thread *thread, uint64_t number, uint64_t *arguments)
{
	struct region old = span(arguments[0], arguments[1]);
	if (arguments[3] & MREMAP_FIXED)
		clock_note_unmapping(old.start, old.end);
	if (arguments[3] & MREMAP_FIXED)
		space_lock();
	else if (!lock_if_tracked(span(arguments[0], arguments[1] ? arguments[1] : 1)))
		return gate_call(number, arguments);

	long result = gate_call(number, arguments);
	if (!sys_failed(result)) {
		struct region moved = span((uint64_t)result, arguments[2]);
		const struct region *source = regions_next(old.start);
		if (source && source->start <= old.start) {
			moved.flags = source->flags;
			moved.module = source->module;
			moved.offset = source->offset + (old.start - source->start);
		}
		if (arguments[3] & MREMAP_DONTUNMAP)
			cache_forget_range(old.start, old.end);
		else if (old.start < old.end)
			mappings_replace(thread, old, NULL);
		mappings_replace(thread, moved, NULL);
	}
	space_unlock();
	return result;
}

long call_brk(struct thread *thread, uint64_t number, uint64_t *arguments)
{
	struct region freed = {.start = page_up(arguments[0]),
			       .end = page_up((uint64_t)SYS(brk, 0))};
	if (!arguments[0] || freed.start >= freed.end || !lock_if_tracked(freed))
		return gate_call(number, arguments);
	long result = gate_call(number, arguments);
	if ((uint64_t)result == arguments[0])
		mappings_replace(thread, freed, NULL);
	space_unlock();
	return result;
}

/* Dropping private pages brings back zeros, or the file's own bytes. */
long call_madvise(struct thread *thread, uint64_t number, uint64_t *arguments)
{
	(void)thread;
	struct region range = span(arguments[0], arguments[1]);
	bool drops = arguments[2] == MADV_DONTNEED || arguments[2] == MADV_FREE ||
		     arguments[2] == MADV_DONTNEED_LOCKED;
	if (!drops || !lock_if_tracked(range))
		return gate_call(number, arguments);
	long result = gate_call(number, arguments);
	/* Even a failure may have dropped some. */
	cache_forget_range(range.start, range.end);
	space_unlock();
	return result;
}

/* shmdt gives no size, so segments are remembered here. One that does not fit stays a region. */
static struct region segments[256];

long call_shmat(struct thread *thread, uint64_t number, uint64_t *arguments)
{
	struct shmid_ds status = {0};
	space_lock();
	long result = gate_call(number, arguments);
	if (!sys_failed(result) && SYS(shmctl, arguments[0], IPC_STAT, &status) == 0) {
		struct region region = span((uint64_t)result, status.shm_segsz);
		region.flags = region_flags(arguments[2] & SHM_EXEC ? PROT_EXEC : 0, true);
		mappings_replace(thread, region, NULL);
		for (size_t i = 0; i < sizeof(segments) / sizeof(*segments); i++) {
			if (!segments[i].start) {
				segments[i] = span(region.start, status.shm_segsz);
				break;
			}
		}
	}
	space_unlock();
	return result;
}

long call_shmdt(struct thread *thread, uint64_t number, uint64_t *arguments)
{
	space_lock();
	long result = gate_call(number, arguments);
	for (size_t i = 0; result == 0 && i < sizeof(segments) / sizeof(*segments); i++) {
		if (segments[i].start == arguments[0]) {
			mappings_replace(thread, segments[i], NULL);
			segments[i].start = 0;
		}
	}
	space_unlock();
	return result;
}
