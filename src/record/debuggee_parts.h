/* The inside of a debuggee. A server, and so its mailbox, can be used only under the recording's
 * lock. */
#ifndef RECORD_DEBUGGEE_PARTS_H
#define RECORD_DEBUGGEE_PARTS_H

#include "record/debuggee.h"
#include "record/server.h"

#define DEBUGGEE_POLL_MICROSECONDS 10000

struct debuggee {
	struct record_options options;
	struct debug_link link;
	struct recording recording;
	pthread_t recorder;
	_Atomic bool recorder_has_ended;
	struct trail_error *failure; /* the recorder's */
	struct record_outcome outcome;
	uint32_t favoured_stream; /* takes turns, so that a busy thread can't starve the others */
	struct debugged_process *selected; /* among the link's */
	uint64_t runs;
	void *experiment;
	struct debuggee_thread *threads;
	size_t thread_capacity;
};

static inline struct debug_mailbox *mailbox_of(const struct server *server)
{
	return &server->segment.channel->debug;
}

/* The next server, from this one on, of a thread of the selected process. Accepts NULL. */
struct server *debuggee_next_server(const struct debuggee *debuggee, struct server *server);

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares the name */
#define FOR_EACH_DEBUGGED(name, debuggee) \
	for (struct server *name = debuggee_next_server(debuggee, (debuggee)->recording.servers); \
	     (name); (name) = debuggee_next_server(debuggee, (name)->next))
/* NOLINTEND(bugprone-macro-parentheses) */

/* NULL unless that thread is parked, and known to be. */
struct server *debuggee_find_held(struct debuggee *debuggee, uint32_t tid);

/* Gives the result, which is at most the order's size. `out` may be NULL. */
struct trail_error *debuggee_order(struct debuggee *debuggee, uint32_t tid,
				   struct debug_order order, size_t *out);

/* Returns when all have stopped, or the process has ended. */
void debuggee_wait(struct debuggee *debuggee, const struct debuggee_run *run,
		   struct debuggee_event *out);

#endif
