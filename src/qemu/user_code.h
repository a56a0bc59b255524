/* The code of one process under qemu-user, and the modules that it came from. */
#ifndef QEMU_USER_CODE_H
#define QEMU_USER_CODE_H

#include "qemu/drain.h"

struct user_code {
	struct code_drain drain;
	struct placed_region *regions; /* by number, less 1 */
	size_t region_count;
	size_t region_capacity;
};

/* Two of the drain's hooks. */
void user_code_locate(struct code_drain *drain, const struct shared_block *head,
		      struct trail_block *block);
bool user_code_take_record(struct code_drain *drain, const struct drained_record *record);

/* After a fork. Returns false if the parent has too few. */
bool user_code_inherit(struct user_code *code, const struct user_code *parent, size_t regions);

/* Turns a MAP or an UNMAP event that names a region into one that names its module. */
bool user_code_describe(struct user_code *code, struct trail_event *event);

void user_code_close(struct user_code *code);

#endif
