/* Reading and writing where the guest points, which may be nowhere. False means a fault. */
#ifndef RUNTIME_GUEST_MEMORY_H
#define RUNTIME_GUEST_MEMORY_H

#include "engine/protocol.h"
#include "engine/runtime/entry.h"

#define USER_ADDRESS_END ((uint64_t)1 << 47)

static inline uint64_t page_down(uint64_t address)
{
	return address & ~(PAGE_BYTES - 1);
}

static inline uint64_t page_up(uint64_t address)
{
	return page_down(address + PAGE_BYTES - 1);
}

static inline bool guest_read(void *to, uint64_t from, size_t size)
{
	return guarded_copy(to, (const void *)from, size) == 0;
}

static inline bool guest_write(uint64_t to, const void *from, size_t size)
{
	return guarded_copy((void *)to, from, size) == 0;
}

/* Also false, leaving it empty, if it is too long. */
static inline bool guest_read_path(char path[PATH_BYTES], uint64_t from)
{
	const size_t piece = 128;
	for (size_t size = 0; from && size < PATH_BYTES;) {
		size_t step = piece - (from + size) % piece;
		step = step < PATH_BYTES - size ? step : PATH_BYTES - size;
		if (!guest_read(path + size, from + size, step))
			break;
		while (step--) {
			if (!path[size++])
				return true;
		}
	}
	path[0] = '\0';
	return false;
}

#endif
