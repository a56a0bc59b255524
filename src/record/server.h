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
	unsigned undrained; /* servers that may still learn how it ended */
	bool is_launched;   /* so the recorder gets its wait status */
	bool has_exited;
	bool was_replaced; /* by a recorded exec */
	bool went_native;
	struct record_exit exit;
};

enum exec_result {
	EXEC_RESULT_PENDING,
	EXEC_RESULT_STARTED,
	EXEC_RESULT_FAILED,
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
	bool follows_exec;
	_Atomic bool end_is_near; /* so look for it often */

	/* Under the recording's lock. */
	struct server *next;
	struct server *previous;
	struct server *requester; /* while it may still claim this channel */
	struct server *offspring; /* the reverse */
	enum exec_result exec_result;
};

/* Starts one for a new channel. `requester` is NULL for the launched program, which is like an
 * exec. The segment is valid until the channel has been used or cancelled. */
struct trail_error *server_start(struct recording *recording, struct server *requester,
				 enum request_kind kind, uid_t owner, struct segment *out);

/* Wakes the servers of a process, or all if it is NULL. Needs the recording's lock. */
void servers_hurry(struct recording *recording, const struct process *process);

/* server_loop.c */

/* Returns false if no thread will ever use the channel. */
bool server_await_start(struct server *server);

/* Until its thread is gone, or has been handed on by exec, or the recording stops. */
void server_serve(struct server *server);

/* server_ending.c */

/* Adds the exit that the thread could not log itself, once the rest of its process is drained. */
void server_conclude(struct server *server);

/* Says that its log has no more to tell about the process. */
void server_mark_drained(struct server *server);

#endif
