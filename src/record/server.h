/* One recorder thread for each channel: drains it, answers its requests, and sees its thread end.
 */
#ifndef RECORD_SERVER_H
#define RECORD_SERVER_H

#include <semaphore.h>

#include "record/log_reader.h"
#include "record/recording.h"
#include "record/segment.h"

/* The threads of one process, from one exec to the next. The recording's lock guards it. */
struct process {
	unsigned users;
	unsigned undrained;    /* servers that may still learn how it ended */
	unsigned thread_count; /* that there have been */
	uint32_t kicked_in_round;
	uint32_t lineage; /* its first stream, which an exec keeps */
	uint32_t parent_lineage;
	bool is_first;	  /* the one that was launched or attached to */
	bool is_launched; /* so the recorder gets its wait status */
	bool has_exited;
	bool was_replaced; /* by a recorded exec */
	bool went_native;
	struct record_exit exit;
	uint32_t last_stream; /* the one that ended it */
};

enum exec_result {
	EXEC_RESULT_PENDING,
	EXEC_RESULT_STARTED,
	EXEC_RESULT_FAILED,
};

/* A call that is timed, or might be slow. */
struct span {
	uint64_t stack_pointer;
	uint64_t time;
	uint64_t index;
	uint32_t triggers;
};

struct server {
	struct recording *recording;
	struct segment segment;
	struct log_reader reader;
	struct stream stream;
	struct process *process;
	struct space *space;
	struct space own_space;
	sem_t ready;
	uint32_t answers;
	uint32_t urgent_seen;
	struct span *spans; /* innermost last */
	size_t span_count;
	size_t span_capacity;
	uint32_t snapshot_triggers; /* that wait for the next run */
	bool awaits_snapshot;
	bool follows_exec;
	_Atomic bool end_is_near; /* so look for it often */

	/* Under the recording's lock. */
	struct server *next;
	struct server *previous;
	struct server *requester; /* while it may still claim this channel */
	struct server *offspring; /* the reverse */
	enum exec_result exec_result;
	bool may_hold_history; /* that it would flush if asked */
	uint32_t flushes_done;
	bool is_held;	  /* the debugger knows that its thread is parked */
	bool is_reported; /* and has been told why */
	bool is_kicked;
	bool stays;	/* parked, during this run */
	bool is_paused; /* by the debugger, so its gate is shut */
};

/* Starts one for a new channel. `requester` is NULL for the launched program, which is like an
 * exec. The segment is valid until the channel has been used or cancelled. */
struct trail_error *server_start(struct recording *recording, struct server *requester,
				 enum request_kind kind, uid_t owner, struct segment *out);

static inline struct server *server_of(struct log_reader *reader)
{
	return (struct server *)((char *)reader - offsetof(struct server, reader));
}

/* For a thread or process that got no channel. */
void server_add_lost_child(struct log_reader *parent, struct record_task task);

/* Wakes the servers of a process, or all if it is NULL. Needs the recording's lock. */
void servers_hurry(struct recording *recording, const struct process *process);

/* server_loop.c */

/* Returns false if no thread will ever use the channel. */
bool server_await_start(struct server *server);

/* Until its thread is gone, or has been handed on by exec, or the recording stops. */
void server_serve(struct server *server);

/* server_triggers.c */

extern const struct log_listener server_listener;

/* Sets off triggers that no thread caused: a time, or a signal to the recorder. */
void recording_fire(struct recording *recording, uint32_t triggers);

/* The triggers that would do something now. Needs the recording's lock. */
uint32_t recording_armed(const struct recording *recording);

/* Takes the snapshots that are due when a process, or the whole recording, has ended. */
void recording_note_end_of_process(struct recording *recording, const struct process *process,
				   uint32_t stream);
void recording_note_end(struct recording *recording);

/* Has every server flush its stream, and waits for that at most so long. */
void recording_flush(struct recording *recording, unsigned seconds);

/* Flushes its stream if a snapshot waits for that. */
void server_flush_if_wanted(struct server *server);
void server_set_may_hold_history(struct server *server, bool may);

/* server_ending.c */

/* Adds the exit that the thread could not log itself, once the rest of its process is drained. */
void server_conclude(struct server *server);

/* Says that its log has no more to tell about the process. */
void server_mark_drained(struct server *server);

/* Says that its thread will not claim the channel that it last asked for. Needs the lock. */
void server_disown_offspring(struct server *server);

#endif
