/* When things happen on an image's clock, found from its schedule with no replaying. */
#ifndef GDB_REPLAY_CHRONICLE_H
#define GDB_REPLAY_CHRONICLE_H

#include "replay/replay.h"

/* Orders what happens between two instructions. Each event has a rank between these two. */
#define RANK_BEFORE_EVENTS 0
#define RANK_AFTER_EVENTS UINT64_MAX

struct instant {
	uint64_t clock;
	uint64_t rank;
};

/* A signal, a system call or its result. */
struct chronicle_event {
	struct instant instant;
	struct trail_position position;
	enum trail_event_kind kind;
	int number;
};

/* Zero it before first use. */
struct chronicle {
	const struct replay_image *image;
	bool has_syscalls;
	struct chronicle_event *events; /* in order */
	size_t count;
	size_t capacity;
};

/* Does nothing if it already has what is asked for. */
struct trail_error *chronicle_load(struct chronicle *chronicle, struct replayer *replayer,
				   const struct replay_image *image, bool with_syscalls);
void chronicle_release(struct chronicle *chronicle);

int instant_compare(struct instant a, struct instant b);
uint64_t chronicle_rank(const struct trail_event *event);

/* These two are about the image where the replay is. */

/* The clock at which trail_replay_seek() arrives; UINT64_MAX if the state ends first. */
struct trail_error *chronicle_clock_of(struct trail_replay *replay, struct trail_position position,
				       uint64_t *out);

/* Of the thread that had the last turn. */
struct trail_error *chronicle_last_position(struct trail_replay *replay,
					    struct trail_position *out);

#endif
