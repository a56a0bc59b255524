#include "engine/machine/guard.h"

#include <sys/mman.h>

#include "engine/machine/machine.h"
#include "engine/points/points.h"
#include "engine/runtime/guest_memory.h"
#include "engine/sys.h"

#define PAGES_MAX 256
#define FIRST_PATIENCE ((uint64_t)10000000)

static uint64_t pages[PAGES_MAX];
static size_t page_count; /* 0 if the ranges can't be guarded */
static bool is_guarding;
static bool is_filtering;
static uint64_t patience; /* doubles, since each change translates all code again */
static uint64_t review_clock;

/* One at a time, since mprotect gives up at a hole. */
static void protect(bool guards)
{
	for (size_t i = 0; guards != is_guarding && i < page_count; i++)
		SYS(mprotect, pages[i], PAGE_BYTES, guards ? PROT_READ : PROT_READ | PROT_WRITE);
	is_guarding = guards;
}

static void filter(bool filters)
{
	is_filtering = filters;
	points_filter_ranges(filters);
}

static size_t list_pages(const struct point_table *table)
{
	size_t count = 0;
	for (const struct watched_range *range = table->ranges;
	     range < table->ranges + table->range_count; range++) {
		if ((range->access & RANGE_READ) || !machine_is_guests(range->address, range->size))
			return 0;
		for (uint64_t page = page_down(range->address); page < range->address + range->size;
		     page += PAGE_BYTES) {
			if (count == PAGES_MAX)
				return 0;
			pages[count++] = page;
		}
	}
	return count;
}

void guard_start(uint64_t clock)
{
	page_count = list_pages(points_table());
	patience = FIRST_PATIENCE;
	review_clock = clock + patience;
	protect(page_count > 0);
	filter(page_count == 0);
}

void guard_stop(void)
{
	protect(false);
	filter(false);
	page_count = 0;
}

void guard_review(uint64_t clock)
{
	if (!page_count || !is_filtering || clock < review_clock)
		return;
	if (is_guarding) {
		filter(false);
		patience *= 2;
	}
	protect(true);
	review_clock = clock + patience;
}

bool guard_yield(uint64_t start, uint64_t size)
{
	for (size_t i = 0; is_guarding && i < page_count; i++) {
		if (range_overlaps(&(struct watched_range){pages[i], PAGE_BYTES}, start, size)) {
			protect(false);
			filter(true);
			return true;
		}
	}
	return false;
}
