/* Where a debugger wants the runtime to look in: breakpoints and watched ranges. It holds no
 * pointers, so it can lie in shared memory. */
#ifndef ENGINE_POINT_TABLE_H
#define ENGINE_POINT_TABLE_H

#include <stdbool.h>
#include <stdint.h>

#define BREAKPOINTS_MAX 16384u
#define WATCHED_RANGES_MAX 4096u
#define CONDITION_BYTES_MAX ((uint32_t)1 << 18)

/* Several at one address stop if any of them does. */
struct breakpoint {
	uint64_t address;
	uint32_t condition;	 /* GDB's bytecode: an offset into `conditions` */
	uint32_t condition_size; /* 0 if it always stops */
};

enum range_access {
	RANGE_WRITE = 1,
	RANGE_READ = 2,
};

struct watched_range {
	uint64_t address;
	uint64_t size;
	uint32_t access; /* bits of enum range_access */
};

struct point_table {
	uint32_t breakpoint_count;
	uint32_t range_count;
	uint32_t condition_bytes;
	struct watched_range ranges[WATCHED_RANGES_MAX];
	struct breakpoint breakpoints[BREAKPOINTS_MAX]; /* by address */
	uint8_t conditions[CONDITION_BYTES_MAX];
};

static inline void point_table_clear(struct point_table *table)
{
	table->breakpoint_count = table->range_count = table->condition_bytes = 0;
}

/* These return false, and change nothing, if the table is full. */
bool point_table_add_breakpoint(struct point_table *table, uint64_t address,
				const uint8_t *condition, uint32_t condition_size);
bool point_table_add_range(struct point_table *table, struct watched_range range);

/* Copies only what is in use. */
void point_table_copy(struct point_table *to, const struct point_table *from);

static inline bool range_overlaps(const struct watched_range *range, uint64_t start, uint64_t size)
{
	return size && (start - range->address < range->size || range->address - start < size);
}

/* The first range that an access of one of these kinds overlaps, or NULL. */
const struct watched_range *point_table_find_range(const struct point_table *table, uint64_t start,
						   uint64_t size, uint32_t access);

#endif
