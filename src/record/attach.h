/* Bringing the runtime into a running process, and asking it to leave. */
#ifndef RECORD_ATTACH_H
#define RECORD_ATTACH_H

#include "record/segment.h"
#include "record/target.h"

/* After a failure the process goes on as it was. Nothing is traced once this returns. */
struct trail_error *attach(const struct target *target, const struct segment *segment,
			   const struct settings *settings);

/* Interrupts the process that has the segment, wherever it waits, so that it looks at the channel.
 * `other_pid` is its number if the one that it knows is from another namespace. */
void attach_kick(const struct segment *segment, pid_t other_pid);

/* The same for one thread of a process that is known. Returns whether it was sent. */
bool attach_kick_thread(struct channel *channel, pid_t pid, pid_t tid);

#endif
