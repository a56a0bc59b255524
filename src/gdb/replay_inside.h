/* What the replay target's files share. */
#ifndef GDB_REPLAY_INSIDE_H
#define GDB_REPLAY_INSIDE_H

#include <backtrail/cursor.h>
#include <signal.h>

#include "engine/point_table.h"
#include "gdb/replay_chronicle.h"
#include "gdb/replay_target.h"
#include "replay/watch.h"

/* Where GDB believes the program is. The replay follows when it must. */
struct replay_place {
	struct moment moment;
	uint64_t rank;
	struct trail_position event; /* whose rank that is; stream 0 if it is no event's */
};

/* What a thread sees as a signal strikes. The replay itself has already entered the handler. */
struct struck {
	uint32_t stream; /* 0 unless the place is a signal */
	siginfo_t info;
	struct trail_registers registers;
};

/* What other threads did while one stepped alone, and GDB could not be told of. */
struct skipped {
	uint32_t stream; /* that stepped; 0 if nothing was skipped */
	bool backwards;
	struct instant from;
};

struct replay_target {
	struct target base;
	struct trail_replay *replay;
	struct register_layout layout;
	struct gdb_client *client; /* while it may interrupt */
	bool is_resuming;	   /* so GDB waits for ever */

	struct replay_place place;
	bool is_there;
	uint32_t stream; /* of the thread that stopped */
	struct struck struck;
	int syscall; /* at which the place is, or -1 */
	struct skipped skipped;

	struct chronicle chronicle;
	struct point_table *points;
	struct trail_cursor *cursor;
	struct target_thread *threads;
	size_t thread_capacity;

	const struct replay_image *described; /* by the next two */
	struct rsp_buffer auxv;
	const char *program;
};

struct replay_place replay_place_at_clock(const struct replay_image *image, struct instant instant);
struct replay_place replay_place_at(const struct replay_image *image,
				    struct trail_position position);

/* Brings the replay to `target->place`. */
struct trail_error *replay_target_settle(struct replay_target *target);

/* Sets `struck` and `syscall`, once the replay is at the place. */
struct trail_error *replay_target_load_event(struct replay_target *target);

/* Goes there, and sets the stop. It is in that stream's thread, or in the running one if that is
 * not alive. After a failure the target is where it was. */
struct trail_error *replay_target_arrive(struct replay_target *target, struct replay_place place,
					 uint32_t stream, struct stop stop);

/* The living thread's place in the image. */
struct trail_error *replay_target_find(struct replay_target *target, struct thread_id id,
				       size_t *out);

/* Sets `auxv` and `program`. */
struct trail_error *replay_target_describe(struct replay_target *target);

struct trail_error *replay_target_resume(struct target *base, const struct resumption *how,
					 struct gdb_client *client);

#endif
