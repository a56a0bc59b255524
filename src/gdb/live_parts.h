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
	struct debug_program program;
	uint32_t pid;
	uint32_t tid; /* of the thread that stopped last */
	bool is_gone; /* it has ended, or GDB has left it */
	struct target_thread *threads;
	size_t thread_capacity;
	struct agent_experiment *experiment; /* may be NULL */

	struct stop present_stop;
	bool owes_signal; /* GDB went back from it, and so has forgotten to pass it on */
	struct trail_target history;
	bool has_unwinder; /* the extension's has looked for the flow's frames */
	bool history_has_state;
	bool history_is_fresh;
	uint32_t *travellers; /* the threads that went back; with state, one takes all along */
	size_t traveller_count;
	size_t traveller_capacity;
};

/* live_present.c */

struct trail_error *present_threads(struct live_target *live, const struct target_thread **out,
				    size_t *count);
struct trail_error *present_read_registers(struct live_target *live, struct thread_id thread,
					   struct register_values *out);
struct trail_error *present_write_registers(struct live_target *live, struct thread_id thread,
					    const struct register_values *values);
struct trail_error *present_resume(struct live_target *live, const struct resumption *how,
				   struct gdb_client *client);

/* live_past.c */

bool past_has_thread(const struct live_target *live, struct thread_id thread);
struct trail_error *past_refresh(struct live_target *live);

/* These two need a thread in the past. */
struct trail_error *past_threads(struct live_target *live, const struct target_thread **out,
				 size_t *count);
struct trail_error *past_read_registers(struct live_target *live, struct thread_id thread,
					struct register_values *out);

/* Both may end at the present. `*runs_on` says that the resumption is not over for all that. */
struct trail_error *past_resume(struct live_target *live, const struct resumption *how,
				struct gdb_client *client, bool *runs_on);
struct trail_error *past_go_to(struct live_target *live, struct trail_position position,
			       struct gdb_client *client);

#endif
