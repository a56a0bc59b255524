/* What the files of the stub target share. */
#ifndef GDB_STUB_INSIDE_H
#define GDB_STUB_INSIDE_H

#include "gdb/stub_target.h"

struct stub_target {
	struct target target;
	const struct stub_owner *owner;
	enum trail_isa isa;
	struct register_layout layout;
	struct shared_experiment experiment;
	bool experiment_is_new;
	uint32_t published_generation;
	struct trail *trail;
	bool is_left_running; /* the guest, until a GDB connects */

	/* The rest is of one connection. */
	struct rsp_connection stub;
	struct stub_cpus {
		struct target_thread *items; /* listed only in non-stop mode */
		size_t count, capacity;
		struct thread_id selected; /* by GDB */
		bool selects_another;	   /* the stub does, after a stop */
		bool are_held;		 /* they were stopped, and this GDB has resumed none yet */
		bool is_machine_stopped; /* by itself, and GDB has resumed nothing since */
		bool are_gone;		 /* QEMU has ended, or GDB has detached */
		unsigned refused_file_calls;
	} cpus;
};

static inline struct stub_target *stub_of(struct target *target)
{
	return (struct stub_target *)target;
}

/* stub_target.c */

/* `*reply` lasts until the next. */
PRINTF_LIKE(3, 4)
struct trail_error *stub_ask(struct stub_target *self, struct rsp_scanner *reply,
			     const char *format, ...);

/* Call it before the guest may run. */
void stub_publish_experiment(struct stub_target *self);

void stub_tell_of_lost_frames(const struct stub_target *self, struct gdb_client *client);

/* stub_relay.c */

bool stub_relay(struct target *target, struct gdb_server *server, struct rsp_scanner packet,
		struct rsp_buffer *reply);

/* stub_steps.c */

struct stub_step {
	struct thread_id cpu;
	struct rsp_buffer registers; /* before it */
	unsigned attempts;
};

void stub_step_release(struct stub_step *step);
#define AUTO_STUB_STEP __attribute__((cleanup(stub_step_release)))

/* `step` comes zeroed. */
void stub_step_begin(struct stub_target *self, struct thread_id cpu, struct stub_step *step);

/* Whether QEMU has only pretended to make it. False for one that was never begun. */
bool stub_step_is_owed(struct stub_target *self, struct stub_step *step, const struct stop *stop);

/* stub_cpus.c */

/* Parses what follows the `T` of a stop reply. */
struct stop stub_read_stop(struct rsp_scanner in);

struct trail_error *stub_list_cpus(struct target *target, const struct target_thread **out,
				   size_t *count);
struct trail_error *stub_resume_cpus(struct target *target, const struct resumption *how,
				     struct gdb_client *client);

/* Has the stub read from that CPU; with a tid of 0, from the one that GDB selected. */
struct trail_error *stub_select_cpu(struct stub_target *self, struct thread_id cpu);

/* Stops a machine that something else may have started. */
void stub_keep_stopped(struct stub_target *self);

/* A GDB in non-stop mode has gone, so the machine runs on. */
void stub_release_cpus(struct stub_target *self);

#endif
