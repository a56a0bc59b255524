/* The inside of the live target. */
#ifndef GDB_LIVE_PARTS_H
#define GDB_LIVE_PARTS_H

#include "gdb/live_target.h"
#include "gdb/trail_target.h"

struct live_target {
	struct target target;
	struct debuggee *debuggee;
	struct processor processor;
	struct register_layout layout;
	struct live_process *processes; /* oldest first; never none */
	struct live_process *latest;	/* to move */
	struct target_thread *threads;	/* of them all */
	size_t thread_capacity;
	struct agent_experiment *experiment; /* may be NULL */
	bool has_unwinder;		     /* the extension's has looked for the flow's frames */
};

/* Each goes into the past on its own. The functions below need it selected in the debuggee. */
struct live_process {
	struct live_target *whole;
	struct live_process *next;
	struct debug_program program;
	uint32_t pid;
	uint32_t tid; /* of the thread that stopped last */
	bool is_gone; /* it has ended, or GDB has left it */
	struct target_thread *threads;
	size_t thread_capacity;

	enum stop_kind owed_stop; /* the rest of a vfork, which is over; else STOP_STEPPED */
	struct thread_id creator; /* of a vfork's child */
	struct stop present_stop;
	bool owes_signal; /* GDB went back from it, and so has forgotten to pass it on */
	struct trail_target history;
	bool history_has_state;
	bool history_is_fresh;
	uint32_t *travellers; /* the threads that went back; with state, one takes all along */
	size_t traveller_count;
	size_t traveller_capacity;
};

/* live_processes.c */

/* The one with that pid, or else the latest. It becomes the debuggee's selected one. */
struct live_process *live_select(struct live_target *whole, uint32_t pid);

/* For a process of the debuggee. It runs its parent's program, if it has one. */
struct trail_error *live_add_process(struct live_target *whole, uint32_t pid,
				     const struct live_process *parent, struct live_process **out);

/* Frees those that are gone, unless all are. */
void live_sweep(struct live_target *whole);
void live_free_processes(struct live_target *whole);

struct trail_error *live_threads(struct live_target *whole, const struct target_thread **out,
				 size_t *count);

/* live_present.c */

struct trail_error *present_threads(struct live_process *live, const struct target_thread **out,
				    size_t *count);
struct trail_error *present_read_registers(struct live_process *live, struct thread_id thread,
					   struct register_values *out);
struct trail_error *present_write_registers(struct live_process *live, struct thread_id thread,
					    const struct register_values *values);
struct trail_error *present_resume(struct live_process *live, const struct resumption *how,
				   struct gdb_client *client);

/* live_past.c */

bool past_has_thread(const struct live_process *live, struct thread_id thread);
struct trail_error *past_refresh(struct live_process *live);

/* These two need a thread in the past. */
struct trail_error *past_threads(struct live_process *live, const struct target_thread **out,
				 size_t *count);
struct trail_error *past_read_registers(struct live_process *live, struct thread_id thread,
					struct register_values *out);

/* Both may end at the present. `*runs_on` says that the resumption is not over for all that. */
struct trail_error *past_resume(struct live_process *live, const struct resumption *how,
				struct gdb_client *client, bool *runs_on);
struct trail_error *past_go_to(struct live_process *live, struct trail_position position,
			       struct gdb_client *client);

#endif
