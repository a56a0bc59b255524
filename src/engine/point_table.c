#include "engine/point_table.h"

#include <string.h>

bool point_table_add_breakpoint(struct point_table *table, uint64_t address,
				const uint8_t *condition, uint32_t condition_size)
{
	if (table->breakpoint_count == BREAKPOINTS_MAX ||
	    condition_size > CONDITION_BYTES_MAX - table->condition_bytes)
		return false;
	struct breakpoint *place = &table->breakpoints[table->breakpoint_count++];
	for (; place > table->breakpoints && place[-1].address > address; place--)
		*place = place[-1];
	*place = (struct breakpoint){address, table->condition_bytes, condition_size};
	if (condition_size)
		memcpy(table->conditions + table->condition_bytes, condition, condition_size);
	table->condition_bytes += condition_size;
	return true;
}

bool point_table_add_range(struct point_table *table, struct watched_range range)
{
	if (table->range_count == WATCHED_RANGES_MAX)
		return false;
	if (range.size)
		table->ranges[table->range_count++] = range;
	return true;
}

void point_table_copy(struct point_table *to, const struct point_table *from)
{
	to->breakpoint_count = from->breakpoint_count;
	to->range_count = from->range_count;
	to->condition_bytes = from->condition_bytes;
	memcpy(to->breakpoints, from->breakpoints, to->breakpoint_count * sizeof(*to->breakpoints));
	memcpy(to->ranges, from->ranges, to->range_count * sizeof(*to->ranges));
	memcpy(to->conditions, from->conditions, to->condition_bytes);
}

const struct watched_range *point_table_find_range(const struct point_table *table, uint64_t start,
						   uint64_t size, uint32_t access)
{
	for (const struct watched_range *range = table->ranges;
	     range < table->ranges + table->range_count; range++) {
		if ((range->access & access) && range_overlaps(range, start, size))
			return range;
	}
	return NULL;
}
