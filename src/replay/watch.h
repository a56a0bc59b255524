/* Finding what wrote, or read, a range of memory. */
#ifndef REPLAY_WATCH_H
#define REPLAY_WATCH_H

#include "engine/watch_protocol.h"
#include "replay/replay.h"
#include "trail/cause.h"

struct watched {
	uint64_t address;
	uint32_t size; /* from 1 to WATCH_BYTES_MAX */
	bool reads;    /* count too */
};

struct watch_hit {
	enum writer writer;
	/* Of the instruction. Any other writer acted at this position, before its instruction. */
	struct trail_position position;
	uint32_t start; /* the span of the watched bytes that it touched */
	uint32_t end;
	bool only_reads;
	bool is_shared;	     /* the memory was seen to be shared with other processes */
	bool is_from_file;   /* WRITER_MAPPING */
	uint64_t moved_from; /* WRITER_MOVING: where the first watched byte was */
	bool was_mapped;     /* whether each of the two values means anything */
	bool is_mapped;
	uint8_t old_bytes[WATCH_BYTES_MAX];
	uint8_t new_bytes[WATCH_BYTES_MAX];
};

/* A point in an image's life. With no position in the goal, it is the image's end. */
struct moment {
	const struct replay_image *image;
	struct goal goal;
};

/* Where trail_replay_seek() goes. With `on_arrival`, it is before the entries there. */
struct trail_error *moment_at(struct trail_replay *replay, struct trail_position position,
			      bool on_arrival, struct moment *out);
struct trail_error *moment_go(struct trail_replay *replay, struct moment moment);

/* The last hit before the moment, in that process or before its fork. Leaves the replay anywhere.
 */
struct trail_error *watch_find_last(struct trail_replay *replay, struct watched watched,
				    struct moment before, struct watch_hit *out);

/* It must not use the replay. */
typedef struct trail_error *watch_visitor(void *context, const struct watch_hit *hit);

/* The same for every hit, oldest first. */
struct trail_error *watch_find_all(struct trail_replay *replay, struct watched watched,
				   struct moment before, watch_visitor *visit, void *context);

#endif
