/* Recording a program under qemu-user. */
#ifndef QEMU_USER_RECORD_H
#define QEMU_USER_RECORD_H

#include "qemu/user_shared.h"
#include "record/record.h"

/* What serves GDB, in front of QEMU's own stub. */
struct user_debugger {
	const char *stub_path; /* a Unix socket for that to listen on */
	/* QEMU has been started, and waits. `settings` lasts until `end`. */
	void (*begin)(struct user_debugger *self, const struct guest *guest, pid_t pid,
		      struct user_settings *settings);
	void (*end)(struct user_debugger *self);
};

/* Each pointer may be NULL. */
struct user_options {
	const char *qemu;    /* in place of the one on the PATH */
	const char *sysroot; /* in place of searching */
	bool logs_data;
	struct user_debugger *debugger;
};

/* Whether the command's program is for an ISA that only QEMU can run here. */
bool user_record_is_needed(char *const *command);

/* As record_run(). */
struct trail_error *user_record_run(const struct record_options *options,
				    const struct user_options *user, struct record_outcome *out);

/* Fails, saying why, unless a qemu-user on the PATH can load the plugin. */
struct trail_error *user_record_probe(void);

#endif
