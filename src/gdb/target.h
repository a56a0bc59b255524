/* What the server debugs: a flow trail, a replay, a live program or a virtual machine.
 *
 * A target embeds `struct target` as its first member. It is stopped except inside `resume`, and
 * GDB sees all of its threads stop together. The server keeps the breakpoints and watchpoints, and
 * hands over the whole set at each resumption. Signals have Linux's numbers. */
#ifndef GDB_TARGET_H
#define GDB_TARGET_H

#include "gdb/client.h"
#include "gdb/registers.h"
#include "symbols/symbols.h"

struct agent_experiment;
struct gdb_server;

/* Neither is 0 in a real thread, so a source with no ids makes them up. */
struct thread_id {
	uint32_t pid;
	uint32_t tid;
};

static inline bool thread_id_equal(struct thread_id a, struct thread_id b)
{
	return a.pid == b.pid && a.tid == b.tid;
}

struct target_thread {
	struct thread_id id;
	const char *name;		/* may be NULL */
	struct trail_position position; /* now, in `target->trail`; stream 0 if it has none */
	bool is_paused;			/* it is live, and is not being recorded */
	bool is_found_running;		/* by a GDB that connects in non-stop mode */
};

enum point_kind { /* in the order of Z0 to Z4 */
	POINT_BREAK,
	POINT_HARDWARE_BREAK,
	POINT_WRITE,
	POINT_READ,
	POINT_ACCESS,
};

struct point_condition { /* agent bytecode */
	uint8_t *code;
	size_t size;
};

struct stop_point {
	enum point_kind kind;
	uint32_t pid; /* of the process that was selected when it was set */
	uint64_t address;
	uint64_t size; /* for a breakpoint, GDB's "kind" */
	struct point_condition
		*conditions; /* it stops if there are none, or any is true or fails */
	size_t condition_count;
};

static inline bool point_is_watch(const struct stop_point *point)
{
	return point->kind >= POINT_WRITE;
}

#define TARGET_SYSCALLS_MAX 1024

struct stop_points {
	struct stop_point *items;
	size_t count;
	size_t capacity;
	uint64_t passed_signals;	    /* bit N-1: signal N is no reason to stop */
	bool catches_syscalls;		    /* any of the next */
	bool syscalls[TARGET_SYSCALLS_MAX]; /* `catch syscall` */
};

struct thread_action {
	struct thread_id thread;
	bool stays;
	bool steps;
	uint64_t range_start;
	uint64_t range_end;
	int signal;
};

/* Forwards, a breakpoint at the starting place stops at once, as an int3 would: GDB takes it out
 * to step over it. Backwards, it is first looked for one instruction earlier. A watchpoint stops
 * after the access going forwards, and before it going backwards. */
struct resumption {
	bool backwards;
	struct thread_id thread; /* the one that steps, gets the signal, or was selected */
	bool steps;
	uint64_t range_start; /* a step may go on while the pc is in this range */
	uint64_t range_end;
	bool is_alone; /* GDB wants no other thread to run */
	bool is_for_all_processes;
	/* GDB has inserted no point since the target's stop, which was at a breakpoint. It never
	 * removes one whose library was unloaded, but ignores it, so that must not stop again at
	 * once. */
	bool passes_breakpoint;
	int signal; /* to deliver, or 0 */
	const struct stop_points *points;
	/* Unless NULL, what several threads are to do: in non-stop mode, all. The fields above
	 * describe one of them, which is all that a history needs. */
	const struct thread_action *actions;
	size_t action_count;
};

static inline struct thread_action thread_action_of(const struct resumption *how)
{
	return (struct thread_action){how->thread,	false,		how->steps,
				      how->range_start, how->range_end, how->signal};
}

enum stop_kind {
	STOP_STEPPED,	    /* or arrived for no reason that GDB knows of */
	STOP_BREAKPOINT,    /* the pc is at it */
	STOP_WATCHPOINT,    /* `point_kind`, `address` */
	STOP_SIGNAL,	    /* `number` */
	STOP_INTERRUPTED,   /* Ctrl-C */
	STOP_HISTORY_BEGIN, /* no more history in that direction */
	STOP_HISTORY_END,
	STOP_LIBRARIES, /* GDB reads the list again, and then resumes as before */
	STOP_EXITED,	/* the process did, with the code `number` */
	STOP_KILLED,	/* the process was, by the signal `number` */
	STOP_SYSCALL,	/* `number` */
	STOP_SYSCALL_RETURN,
	STOP_FORK, /* `child`; this and the next four only if the client has them */
	STOP_VFORK,
	STOP_VFORK_DONE,
	STOP_EXEC, /* `path` */
	STOP_NO_RESUMED,
	STOP_THREAD_EXITED, /* only the server makes this one */
};

struct stop {
	enum stop_kind kind;
	struct thread_id thread;
	int number;
	enum point_kind point_kind;
	uint64_t address;
	struct thread_id child;
	const char *path; /* lasts until the target next moves */
};

struct target_library {
	const char *path;
	uint64_t link_map; /* its `struct link_map`; any distinct number if that is unknown */
	uint64_t bias;	   /* l_addr */
	uint64_t dynamic;  /* l_ld: the address of its dynamic section */
};

enum target_ability {
	TARGET_REVERSES = 1 << 0,
	TARGET_EVALUATES_CONDITIONS = 1 << 1,
	TARGET_STEPS_RANGES = 1 << 2,
	TARGET_CATCHES_SYSCALLS = 1 << 3,
	TARGET_REPORTS_FORKS = 1 << 4,
	TARGET_REPORTS_EXECS = 1 << 5,
	TARGET_IS_LIVE = 1 << 6,       /* GDB kills it on quitting; its files are this machine's */
	TARGET_WAS_ATTACHED = 1 << 7,  /* live, but GDB detaches on quitting */
	TARGET_RUNS_NON_STOP = 1 << 8, /* it takes `actions` */
	TARGET_STOPS_AT_EXIT = 1 << 9, /* live: the user asked for a stop before the process goes */
	TARGET_KEEPS_TRACING = 1 << 10,	  /* it calls tracing_release_kept() at its end */
	TARGET_AWAITS_NEXT_GDB = 1 << 11, /* its server calls gdb_run_unattended() */
};

struct target {
	const struct target_ops *ops;
	unsigned abilities;
	const struct register_layout *layout;
	const struct trail *trail; /* the history, or NULL; it may change when the target moves */
	struct symbols *symbols;   /* of `trail` */
	struct stop stop; /* why it is where it is: set by creating, `resume` and `go_to` */
	/* Live: GDB's branch tracing, which outlasts a connection. Free it with the target. */
	struct traced_threads *traced;
	bool runs_unattended;		   /* GDB detached, but left it to collect trace frames */
	void (*forget_trail)(void *cache); /* set by a service while it keeps parts of `trail` */
	void *trail_cache;
	struct tracing *kept_tracing; /* the experiment, while no GDB is connected */
};

/* Lists and strings are borrowed until the target's next call. */
struct target_ops {
	void (*destroy)(struct target *target);

	/* The living ones, oldest first. */
	struct trail_error *(*threads)(struct target *target, const struct target_thread **out,
				       size_t *count);

	/* `out` comes zeroed. */
	struct trail_error *(*read_registers)(struct target *target, struct thread_id thread,
					      struct register_values *out);

	/* Reads as many of the leading bytes as it can, which may be none. */
	struct trail_error *(*read_memory)(struct target *target, struct thread_id thread,
					   uint64_t address, void *bytes, size_t size,
					   size_t *done);

	/* Returns once it has stopped and set `target->stop`. It asks client_interrupted() often.
	 * After a failure it must still be somewhere; the server prints why, and reports a stop. */
	struct trail_error *(*resume)(struct target *target, const struct resumption *how,
				      struct gdb_client *client);

	/* The rest may be NULL. */

	/* Refuses a point that it could not honour; the message reaches the user. */
	struct trail_error *(*check_point)(struct target *target, const struct stop_point *point);

	/* Makes that stream's thread the one that stopped. GDB learns nothing by itself: see
	 * server_go_to(). */
	struct trail_error *(*go_to)(struct target *target, struct trail_position position,
				     struct gdb_client *client);

	/* Sets the registers that `values` knows. */
	struct trail_error *(*write_registers)(struct target *target, struct thread_id thread,
					       const struct register_values *values);
	struct trail_error *(*write_memory)(struct target *target, struct thread_id thread,
					    uint64_t address, const void *bytes, size_t size);

	/* The path that the process's program had. */
	struct trail_error *(*program)(struct target *target, uint32_t pid, const char **out);

	/* From this GDB learns where a PIE was loaded (AT_PHDR, AT_ENTRY), and the loader's base.
	 */
	struct trail_error *(*auxv)(struct target *target, uint32_t pid, struct rsp_buffer *out);

	/* Without the program itself. If NULL, GDB reads the loader's list from memory. */
	struct trail_error *(*libraries)(struct target *target, uint32_t pid,
					 const struct target_library **out, size_t *count);

	/* The kernel's siginfo_t for the signal that the thread stopped with. */
	struct trail_error *(*signal_info)(struct target *target, struct thread_id thread,
					   struct rsp_buffer *out);

	/* A monitor command that no service knows. Prints with client_print(). */
	struct trail_error *(*monitor)(struct target *target, const char *line,
				       struct gdb_client *client, bool *is_known);

	/* Live: brings `trail`, `symbols` and the threads' positions up to the present. Until then
	 * they may be old, or absent. `go_to` the end of a stream returns to the present. */
	struct trail_error *(*refresh_history)(struct target *target);

	/* Live: stops or starts recording one thread, or all if its tid is 0. */
	struct trail_error *(*set_recording)(struct target *target, struct thread_id thread,
					     bool is_on);

	/* `size` zeroed bytes that the program's threads can reach, for the caller to make an
	 * experiment in. They take part whenever it is running. The target owns the memory, until
	 * the next call; with a `size` of 0 there is none. */
	struct trail_error *(*share_experiment)(struct target *target, size_t size,
						struct agent_experiment **out);

	/* On a recording: collects from all of it, for the shared experiment. Nothing moves. */
	struct trail_error *(*run_experiment)(struct target *target, struct gdb_client *client);

	/* From a frame's bytes, unless they are malformed. If NULL, they are as in a `g` packet. */
	bool (*unpack_registers)(struct target *target, const void *bytes, size_t size,
				 struct register_values *out);

	/* For a target that is itself a server: sees each packet before any service does, and
	 * returns whether it has answered. It needs only the operations that the other packets use.
	 */
	bool (*relay)(struct target *target, struct gdb_server *server, struct rsp_scanner packet,
		      struct rsp_buffer *reply);

	/* GDB kills, or detaches from, one process; or all, if `pid` is 0. */
	struct trail_error *(*leave)(struct target *target, uint32_t pid, bool kills);
};

/* Where a target on a trail begins. */
struct target_start {
	uint32_t pid;			/* the process; 0 for the crashed one, or else the first */
	struct trail_position position; /* stream 0 for one of that process's ends */
	bool at_beginning;		/* which end */
};

/* A target calls it before it closes a trail that was `target->trail`. */
void target_drop_trail(struct target *target);

/* The thread's entry in `threads`. Fails with TRAIL_ERROR_RANGE if it is not alive. */
struct trail_error *target_find_thread(struct target *target, struct thread_id id,
				       struct target_thread *out);

/* The position that `start` means: at the end, that of the crash or of the process's exit. */
struct trail_error *target_start_position(const struct trail *trail, struct target_start start,
					  struct trail_position *out);

#endif
