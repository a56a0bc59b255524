/* A program that is debugged while it is recorded: see engine/debug_protocol.h.
 *
 * The recorder runs in threads of its own, and the functions here belong to one other. All of the
 * program's threads stop together, and are stopped except inside debuggee_run(). The first
 * process is debugged across any exec, and so are its children if the wishes say so. The functions
 * are about one selected process, and the others stay stopped. */
#ifndef RECORD_DEBUGGEE_H
#define RECORD_DEBUGGEE_H

#include <backtrail/trail.h>

#include "engine/debug_protocol.h"
#include "record/record.h"

struct debuggee;

struct debuggee_options {
	struct record_options record; /* with neither a ring nor triggers */
	bool shares_terminal;	      /* with GDB, which passes Ctrl-C on by itself */
	bool takes_stdio; /* so the program reads nothing, and writes to standard error */
};

struct debuggee_thread {
	uint32_t tid;
	struct trail_position position; /* as of the latest flush */
	bool is_paused;
	char name[TASK_NAME_BYTES + 1];
	struct debug_stop stop;
};

enum debuggee_event_kind {
	DEBUGGEE_STOPPED,
	DEBUGGEE_INTERRUPTED,
	DEBUGGEE_SUSPENDED, /* by SIGSTOP, which is over by now */
	DEBUGGEE_ENDED,
	DEBUGGEE_NONE_RUNS, /* the one thread that could has exited */
};

struct debuggee_event {
	enum debuggee_event_kind kind;
	uint32_t tid;
	struct debug_stop stop; /* DEBUGGEE_STOPPED */
	int wait_status;	/* DEBUGGEE_ENDED */
};

struct debuggee_action {
	uint32_t tid;
	bool stays;
	struct debug_resumption how;
};

struct debuggee_run {
	uint32_t tid; /* the one to name in an event that is no thread's own */
	const struct debuggee_action *actions;
	size_t action_count;
	bool others_stay;		       /* of those that there are now */
	bool (*is_interrupted)(void *context); /* asked often */
	/* Whether a stop that had to wait for another to be reported still matters. */
	bool (*is_wanted)(void *context, const struct debug_stop *stop);
	void *context;
};

/* Leaves the program before its first instruction, or where an attach found it. Call it before
 * starting any thread: until debuggee_finish(), the recorder takes the process's signals. On
 * failure, `*status` is the one to exit with. */
struct trail_error *debuggee_start(const struct debuggee_options *options, struct debuggee **out,
				   int *status);

/* Kills a launched program's processes unless they were let go, or lets go after an attach. Then
 * waits for the recording to end, and frees the debuggee. `out` is filled in on failure too. */
struct trail_error *debuggee_finish(struct debuggee *debuggee, struct record_outcome *out);

uint32_t debuggee_pid(const struct debuggee *debuggee);

/* The first process, or a child that a stop has named. Any other pid changes nothing. */
void debuggee_select(struct debuggee *debuggee, uint32_t pid);

/* Of a child that has ended or been released. The first process is then selected. */
void debuggee_forget(struct debuggee *debuggee);

/* NULL if the trail is not going to a file. */
const char *debuggee_trail_path(const struct debuggee *debuggee);

/* The trail can then be opened, and leads up to where each thread is. */
void debuggee_flush(struct debuggee *debuggee);

/* Whether the state is being recorded now. */
bool debuggee_has_state(const struct debuggee *debuggee);

/* Only at a thread's DEBUG_STARTED, or after an attach. What can't be found out is left empty. */
void debuggee_program(struct debuggee *debuggee, uint32_t tid, struct debug_program *out);

/* For the caller to change between runs. Raise `points_version` with any change of the points. */
struct debug_wishes *debuggee_wishes(struct debuggee *debuggee);

/* Zeroed memory for an experiment, in place of any earlier. With a `size` of 0 there is none. */
struct trail_error *debuggee_share_experiment(struct debuggee *debuggee, size_t size, void **out);

void debuggee_kill(struct debuggee *debuggee);

/* The process runs on. It is still recorded, unless it was attached to and no other is debugged. */
void debuggee_let_go(struct debuggee *debuggee);

/* debuggee_run.c */

/* After DEBUG_FORKED or DEBUG_VFORKED, the child can be selected. It has stopped, or ended. */
void debuggee_run(struct debuggee *debuggee, const struct debuggee_run *run,
		  struct debuggee_event *out);

uint32_t debuggee_oldest_thread(struct debuggee *debuggee);

/* Oldest first. They are borrowed until the next call. */
struct trail_error *debuggee_threads(struct debuggee *debuggee, const struct debuggee_thread **out,
				     size_t *count);

/* debuggee_orders.c. Each is carried out by the thread that it names. */

/* These two get as far as they can. */
struct trail_error *debuggee_read(struct debuggee *debuggee, uint32_t tid, uint64_t address,
				  void *bytes, size_t size, size_t *done);
struct trail_error *debuggee_write(struct debuggee *debuggee, uint32_t tid, uint64_t address,
				   const void *bytes, size_t size, size_t *done);

struct trail_error *debuggee_get_registers(struct debuggee *debuggee, uint32_t tid,
					   struct machine_thread *out);
struct trail_error *debuggee_set_registers(struct debuggee *debuggee, uint32_t tid,
					   const uint64_t registers[STATE_REGISTER_COUNT]);
struct trail_error *debuggee_set_vectors(struct debuggee *debuggee, uint32_t tid,
					 const uint8_t vectors[XSAVE_BYTES]);

/* debuggee_pause.c */

/* For one thread, or for all if `tid` is 0. A new thread or process is as its creator. The state
 * needs every thread, so it ends at a pause, and begins again from a copy of the memory. */
struct trail_error *debuggee_set_recording(struct debuggee *debuggee, uint32_t tid, bool is_on);

#endif
