/* GDB's breakpoints and watchpoints. */
#ifndef GDB_STOP_POINTS_H
#define GDB_STOP_POINTS_H

#include "engine/point_table.h"
#include "gdb/target.h"

void stop_point_release(struct stop_point *point);

/* Removes the breakpoints and watchpoints. */
void stop_points_clear(struct stop_points *points);

/* In the form that the runtime takes. After a failure, the table has those that fit. */
struct trail_error *stop_points_to_table(const struct stop_points *points,
					 struct point_table *table);

#endif
