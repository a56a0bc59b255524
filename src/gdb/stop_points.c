#include "gdb/stop_points.h"

#include <inttypes.h>
#include <stdlib.h>

void stop_point_release(struct stop_point *point)
{
	for (size_t i = 0; i < point->condition_count; i++)
		free(point->conditions[i].code);
	free(point->conditions);
}

void stop_points_clear(struct stop_points *points, uint32_t pid)
{
	size_t kept = 0;
	for (size_t i = 0; i < points->count; i++) {
		if (pid && points->items[i].pid != pid)
			points->items[kept++] = points->items[i];
		else
			stop_point_release(&points->items[i]);
	}
	points->count = kept;
}

struct trail_error *stop_points_to_table(const struct stop_points *points,
					 struct point_table *table)
{
	static const uint32_t accesses[] = {[POINT_WRITE] = RANGE_WRITE,
					    [POINT_READ] = RANGE_READ,
					    [POINT_ACCESS] = RANGE_READ | RANGE_WRITE};
	bool fits = true;
	point_table_clear(table);
	for (size_t i = 0; i < points->count; i++) {
		const struct stop_point *point = &points->items[i];
		if (point_is_watch(point))
			fits &= point_table_add_range(
				table, (struct watched_range){point->address, point->size,
							      accesses[point->kind]});
		else if (!point->condition_count)
			fits &= point_table_add_breakpoint(table, point->address, NULL, 0);
		for (size_t j = 0; !point_is_watch(point) && j < point->condition_count; j++)
			fits &= point_table_add_breakpoint(table, point->address,
							   point->conditions[j].code,
							   (uint32_t)point->conditions[j].size);
	}
	return fits ? NULL
		    : error_new(TRAIL_ERROR_UNSUPPORTED,
				"at most %u breakpoints, %u watched ranges and %" PRIu32
				" bytes of conditions can be set; delete some",
				BREAKPOINTS_MAX, WATCHED_RANGES_MAX, CONDITION_BYTES_MAX);
}
