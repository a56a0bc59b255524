/* Turns the footprints that left-out code logs into a passage for each stretch of it. */
#ifndef RECORD_SIEVE_H
#define RECORD_SIEVE_H

#include <backtrail/event.h>

#include "record/hidden_stretch.h"
#include "trail/flow_aliases.h"

struct stream;

/* Zero it before first use. */
struct sieve {
	struct hidden_stretch hidden;
	uint32_t stamp[2]; /* of the stretch's last instruction */
	unsigned stamp_words;
	struct flow_aliases aliases;
	struct sieve_shortcut *shortcuts; /* a cache of those; may be NULL */
};

/* stream_add_runs(), for a space that has a filter. */
size_t sieve_add_runs(struct stream *stream, const uint32_t *words, size_t count);

/* Ends the open stretch, if there is one, with a gap event. */
void sieve_end_stretch(struct stream *stream);

void sieve_release(struct sieve *sieve);

/* A system call and its effects fall inside a stretch. What can change the call stack ends it. */
static inline bool sieve_is_ended_by(enum trail_event_kind kind)
{
	return kind != TRAIL_EVENT_SYSCALL && kind != TRAIL_EVENT_SYSCALL_RESULT &&
	       kind != TRAIL_EVENT_MAP && kind != TRAIL_EVENT_UNMAP;
}

#endif
