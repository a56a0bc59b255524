/* Recording a program under qemu-user. */
#ifndef QEMU_USER_RECORD_H
#define QEMU_USER_RECORD_H

#include "record/record.h"

/* Each may be NULL. */
struct user_options {
	const char *qemu;    /* in place of the one on the PATH */
	const char *sysroot; /* in place of searching */
};

/* Whether the command's program is for an ISA that only QEMU can run here. */
bool user_record_is_needed(char *const *command);

/* As record_run(). */
struct trail_error *user_record_run(const struct record_options *options,
				    const struct user_options *user, struct record_outcome *out);

#endif
