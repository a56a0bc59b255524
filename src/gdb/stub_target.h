/* A target that stands between GDB and QEMU's own server, its stub. Packets go through as they are,
 * except those for tracepoints, which the stub refuses, and the owner's monitor commands. */
#ifndef GDB_STUB_TARGET_H
#define GDB_STUB_TARGET_H

#include "gdb/service.h"

/* An experiment in System V shared memory, for QEMU's plugin to attach. */
struct shared_experiment {
	struct agent_experiment *memory; /* NULL if there is none */
	int id;
	const struct register_layout *layout; /* of the registers in its frames */
};

struct stub_owner {
	void *context;
	/* Called before the guest may run, if the experiment is new or its tracepoints changed. */
	void (*publish)(void *context, const struct shared_experiment *experiment, bool is_new);
	/* Opens the trail, with all that was recorded so far; or leaves `*out` alone. May be NULL.
	 */
	struct trail_error *(*open_trail)(void *context, struct trail **out);
	/* Ends with {0}. Each gets `context` as its state. The stub runs all others. */
	const struct gdb_monitor_command *commands;
	bool starts_running;

	/* The rest is for qemu-user. */
	void (*interrupt)(void *context); /* its stub reads nothing while the guest runs */
	struct trail_error *(*check_tracing)(void *context);
	bool takes_one_client;
	bool collects_only_core; /* no floating-point registers */
};

/* Borrows `owner`. */
struct trail_error *stub_target_create(enum trail_isa isa, const struct stub_owner *owner,
				       struct target **out);

/* Borrows `stub`, a connection to a stub that has stopped its guest, for the time of one GDB.
 * Disconnect after a failure too. */
struct trail_error *stub_target_connect(struct target *target, int stub);
void stub_target_disconnect(struct target *target);

#endif
