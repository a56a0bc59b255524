/* Asking for huge pages, for large tables that are read all over. */
#ifndef BASE_HUGE_PAGES_H
#define BASE_HUGE_PAGES_H

#include <stdint.h>
#include <sys/mman.h>

#define HUGE_PAGE_BYTES (2u << 20)

/* For those that lie wholly inside. It is only advice, so it can't fail. */
static inline void prefer_huge_pages(void *start, size_t size)
{
	size_t lead = -(uintptr_t)start % HUGE_PAGE_BYTES;
	if (size >= lead + HUGE_PAGE_BYTES)
		madvise((char *)start + lead, (size - lead) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES,
			MADV_HUGEPAGE);
}

#endif
