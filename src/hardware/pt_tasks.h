/* The processes of a trace with no sideband: one for each CR3 and guest, with the images that the
 * user assigned to it. */
#ifndef HARDWARE_PT_TASKS_H
#define HARDWARE_PT_TASKS_H

#include "hardware/image_spec.h"
#include "hardware/pt.h"

struct pt_tasks;

/* Borrows the specs. It opens every image, so that a bad one fails now. */
struct trail_error *pt_tasks_create(struct builder *builder, const struct image_specs *specs,
				    struct pt_tasks **out);

/* Accepts NULL. */
void pt_tasks_destroy(struct pt_tasks *tasks);

/* For pt_options.task_of. */
struct trail_error *pt_tasks_find(void *context, struct pt_paging paging, struct task *out);

#endif
