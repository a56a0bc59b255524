/* GDB's breakpoints and watchpoints. */
#ifndef GDB_STOP_POINTS_H
#define GDB_STOP_POINTS_H

#include "engine/point_table.h"
#include "gdb/target.h"

/* Live programs are for x86-64, but the host's number may differ. */
#define X86_64_EXIT_GROUP 231

void stop_point_release(struct stop_point *point);

/* Removes one process's breakpoints and watchpoints; or all, if `pid` is 0. */
void stop_points_clear(struct stop_points *points, uint32_t pid);

/* In the form that the runtime takes. After a failure, the table has those that fit. */
struct trail_error *stop_points_to_table(const struct stop_points *points,
					 struct point_table *table);

#endif
