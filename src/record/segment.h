/* The recorder's end of the shared memory that holds a channel. */
#ifndef RECORD_SEGMENT_H
#define RECORD_SEGMENT_H

#include <sys/types.h>

#include "base/error.h"
#include "engine/protocol.h"

struct segment {
	struct channel *channel;
	int number;
};

/* Only `owner` and the recorder's user can attach it. It vanishes with its last user. */
struct trail_error *segment_create(uint64_t identity, uid_t owner, struct segment *out);
void segment_destroy(struct segment *segment);

/* Plain zeroed memory that the recorder's user can attach, for the caller to shmdt(). */
struct trail_error *segment_share(size_t size, int *number, void **out);

/* So that this user can attach it too. */
void segment_give(int number, uid_t owner);

/* Until it lets go, the runtime learns of the calling thread's death. */
void segment_hold(struct segment *segment);
void segment_let_go(struct segment *segment);

/* Whether any process but the recorder has it attached. */
bool segment_is_shared(const struct segment *segment);

/* The process that last attached or detached it, by its number in the recorder's namespace. */
pid_t segment_last_user(const struct segment *segment);

#endif
