/* The formatter's frames, in which several units share one buffer. Each unit's bytes go to a
 * decoder of its own, so that damage to one costs the others nothing, and none sees another's code.
 */
#ifndef HARDWARE_CORESIGHT_FRAMES_H
#define HARDWARE_CORESIGHT_FRAMES_H

#include "hardware/coresight.h"
#include "trail/bytes.h"

/* Set the first three members and zero the rest. */
struct coresight_frames {
	struct trail_error *(*take)(void *context, uint8_t id, const uint8_t *bytes, size_t size);
	/* The sink wrapped here, and what follows starts afresh. */
	struct trail_error *(*restart)(void *context);
	void *context;

	uint8_t only; /* unless 0, the one unit whose bytes are wanted */
	uint8_t id;   /* 0 until a frame gives one */
	uint8_t frame[CORESIGHT_FRAME_SIZE];
	size_t frame_size;
	unsigned syncs; /* in a row */
	struct bytes_out bytes[CORESIGHT_IDS];
};

void coresight_frames_release(struct coresight_frames *frames);

/* The bytes may be cut anywhere, but must start with a frame. */
struct trail_error *coresight_frames_feed(struct coresight_frames *frames, const uint8_t *bytes,
					  size_t size);

/* The next bytes start a frame, of no known unit. */
void coresight_frames_reset(struct coresight_frames *frames);

/* For a trace port, which may start anywhere: the offset of its first synchronisation, or `size`.
 */
size_t coresight_frames_find_start(const uint8_t *bytes, size_t size);

#endif
