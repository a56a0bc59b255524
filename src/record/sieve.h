/* Takes the runs of modules that are left out from a stream's words, and leaves a passage in the
 * place of each stretch of them. */
#ifndef RECORD_SIEVE_H
#define RECORD_SIEVE_H

#include <backtrail/event.h>

#include "trail/flow_aliases.h"

struct stream;

/* The stretch that the thread is in, if any. A forked child goes on with its parent's. */
struct hidden_stretch {
	bool open;
	int seen;      /* MARK_LEAPS, if any whole run had it */
	int last;      /* the mark of its latest run, or 0 if that was not whole */
	int64_t depth; /* of calls, from its start, before the latest run */
	int64_t least;
};

/* Zero it before first use. */
struct sieve {
	struct hidden_stretch hidden;
	uint32_t stamp[2]; /* the latest run's, if that was left out */
	unsigned stamp_words;
	struct flow_aliases aliases;
};

/* stream_add_runs(), for a space that has a filter. */
size_t sieve_add_runs(struct stream *stream, const uint32_t *words, size_t count);

/* Ends the open stretch, if there is one, with a gap event. */
void sieve_end_stretch(struct stream *stream);

/* A system call and its effects fall inside a stretch. What can change the call stack ends it. */
static inline bool sieve_is_ended_by(enum trail_event_kind kind)
{
	return kind != TRAIL_EVENT_SYSCALL && kind != TRAIL_EVENT_SYSCALL_RESULT &&
	       kind != TRAIL_EVENT_MAP && kind != TRAIL_EVENT_UNMAP;
}

#endif
