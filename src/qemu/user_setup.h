/* Finding the program, its libraries and a QEMU for it, and starting that. */
#ifndef QEMU_USER_SETUP_H
#define QEMU_USER_SETUP_H

#include "qemu/user_record.h"
#include "qemu/user_shared.h"
#include "record/launch.h"

#define USER_REMEDY \
	"Install Debian 12's own build, version 7.2: apt install qemu-user (not from backports, " \
	"and not qemu-user-static), or name another with --qemu"

struct user_setup {
	struct program found;
	struct guest_program program;
	char qemu[PATH_BYTES];
};

/* Returns false if the command names nothing that QEMU could run. */
bool user_setup_find_program(char *const *command, struct user_setup *setup);

/* On failure, `*status` is the one to exit with. */
struct trail_error *user_setup_find(char *const *command, const struct user_options *options,
				    struct user_setup *setup, int *status);

void user_setup_tell_plugin(const struct user_setup *setup, struct user_settings *out);

/* `options` are QEMU's, and end with NULL. */
struct trail_error *user_setup_launch(const struct user_setup *setup, const char *const *options,
				      const struct inheritance *inheritance, pid_t *out);

#endif
