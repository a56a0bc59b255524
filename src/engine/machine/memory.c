/* The guest's memory in a machine. All of it is writable, since no fault is ever repeated. */
#include <string.h>
#include <sys/mman.h>

#include "engine/machine/guard.h"
#include "engine/machine/machine.h"
#include "engine/machine/pages.h"
#include "engine/runtime/cache.h"
#include "engine/runtime/guest_memory.h"
#include "engine/runtime/regions.h"
#include "engine/sys.h"

#define CACHE_BYTES ((uint64_t)64 << 20)
#define CACHE_ROOM (4 * CACHE_BYTES)
#define READ_WRITE (PROT_READ | PROT_WRITE)

static bool overlaps(uint64_t start, uint64_t size, uint64_t other, uint64_t other_size)
{
	return start < other + other_size && other < start + size;
}

bool machine_is_guests(uint64_t start, uint64_t size)
{
	return start <= USER_ADDRESS_END && size <= USER_ADDRESS_END - start &&
	       !overlaps(start, size, RUNTIME_START, (uint64_t)runtime_end - RUNTIME_START) &&
	       !overlaps(start, size, MACHINE_ARENA, MACHINE_ARENA_BYTES) &&
	       !overlaps(start, size, cache_start(), cache_start() ? cache_size() : 0);
}

/* Where the recording's cache was, the guest had nothing, and its code is within reach. */
enum machine_status machine_begin_image(const uint64_t *fields)
{
	if (cache_start())
		return MACHINE_BAD_ORDER;
	if (fields[1] >= CACHE_ROOM && machine_is_guests(fields[0], CACHE_ROOM))
		runtime_map_from(fields[0]);
	return cache_create(CACHE_BYTES) ? MACHINE_OK : MACHINE_NO_MEMORY;
}

static void forget_code(uint64_t start, uint64_t size)
{
	const struct region *next = regions_next(start);
	if (next && next->start < start + size)
		cache_forget_range(start, start + size);
}

static enum machine_status set_access(uint64_t start, uint64_t size, uint64_t access)
{
	uint32_t flags = (access & STATE_EXECUTABLE ? REGION_EXECUTABLE : 0u) |
			 (access & STATE_CHANGING ? REGION_WRITABLE : 0u);
	forget_code(start, size);
	return regions_set((struct region){start, start + size, .flags = flags})
		       ? MACHINE_OK
		       : MACHINE_NO_MEMORY;
}

static bool map(uint64_t start, uint64_t size, bool from_files, uint64_t offset)
{
	return machine_is_guests(start, size) &&
	       !sys_failed(SYS(mmap, start, size, READ_WRITE,
			       MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE |
				       (from_files ? 0 : MAP_ANONYMOUS),
			       from_files ? machine_area->files : -1, offset));
}

/* ThreadSanitizer reserves terabytes that it never uses, and the arena is among them. */
enum machine_status machine_map(const uint64_t *fields)
{
	const uint64_t arena_end = MACHINE_ARENA + MACHINE_ARENA_BYTES;
	uint64_t start = fields[0], end = start + fields[1];
	bool is_mapped = !fields[3] && start < MACHINE_ARENA && end > arena_end
				 ? map(start, MACHINE_ARENA - start, false, 0) &&
					   map(arena_end, end - arena_end, false, 0)
				 : map(start, fields[1], fields[3], fields[4]);
	return is_mapped ? set_access(start, fields[1], fields[2]) : MACHINE_NO_MEMORY;
}

/* A guest may unmap more than it has. */
enum machine_status machine_unmap(const uint64_t *fields)
{
	if (machine_is_guests(fields[0], fields[1]))
		SYS(munmap, fields[0], fields[1]);
	return set_access(fields[0], fields[1], 0);
}

enum machine_status machine_protect(const uint64_t *fields)
{
	return set_access(fields[0], fields[1], fields[2]);
}

enum machine_status machine_discard(const uint64_t *fields)
{
	if (machine_is_guests(fields[0], fields[1]))
		SYS(madvise, fields[0], fields[1], MADV_DONTNEED);
	forget_code(fields[0], fields[1]);
	return MACHINE_OK;
}

enum machine_status machine_move(const uint64_t *fields)
{
	uint64_t old = fields[0], old_size = fields[1], start = fields[2], size = fields[3];
	uint64_t kept = size < old_size ? size : old_size;
	if (!machine_is_guests(old, old_size) || !machine_is_guests(start, size))
		return MACHINE_NO_MEMORY;
	set_access(old, old_size, 0);
	set_access(start, size, 0);
	int how = (start == old ? 0 : MREMAP_MAYMOVE | MREMAP_FIXED) |
		  (fields[4] ? MREMAP_DONTUNMAP : 0);
	if (!sys_failed(SYS(mremap, old, old_size, size, how, start)))
		return MACHINE_OK;

	/* Our mappings may be split where the recording's were not. */
	uint64_t fresh = start == old ? kept : 0;
	enum machine_status status =
		fresh < size ? machine_map((const uint64_t[5]){start + fresh, size - fresh})
			     : MACHINE_OK;
	if (start == old)
		return size < old_size
			       ? machine_unmap((const uint64_t[]){old + size, old_size - size})
			       : status;
	guest_read((void *)start, old, kept);
	(fields[4] ? machine_discard : machine_unmap)(fields);
	return status;
}

bool machine_grow_stack(uint64_t address)
{
	if (!machine_is_guests(page_down(address), PAGE_BYTES) ||
	    sys_failed(SYS(mmap, page_down(address), PAGE_BYTES, READ_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE | MAP_NORESERVE, -1,
			   0)))
		return false;
	pages_add(page_down(address), PAGE_BYTES);
	return true;
}

enum machine_status machine_write(uint64_t address, const void *bytes, size_t size)
{
	if (!machine_is_guests(address, size))
		return MACHINE_NO_MEMORY;
	guard_yield(address, size);
	const struct region *code = regions_next(address);
	if (code && code->start < address + size &&
	    !(code->flags & REGION_WRITABLE && address + size <= code->end))
		cache_forget_range(address, address + size);
	if (guest_write(address, bytes, size))
		return MACHINE_OK;
	for (uint64_t page = page_down(address); page < address + size; page += PAGE_BYTES)
		machine_grow_stack(page);
	return guest_write(address, bytes, size) ? MACHINE_OK : MACHINE_NO_MEMORY;
}

bool machine_read(void *to, uint64_t address, size_t size)
{
	return machine_is_guests(address, size) && guest_read(to, address, size);
}
