#include "hardware/coresight_frames.h"

#include <string.h>

#include "base/little_endian.h"

/* No frame can hold either, since 0xff at an even offset would be the reserved id 0x7f. */
#define FULL_SYNC "\xff\xff\xff\x7f"
#define FULL_SYNC_SIZE 4u
#define HALF_SYNC_SIZE 2u

/* Linux marks where a sink has wrapped with a whole frame of them. */
#define BARRIER_SYNCS 4u

void coresight_frames_release(struct coresight_frames *frames)
{
	for (size_t i = 0; i < CORESIGHT_IDS; i++)
		bytes_release(&frames->bytes[i]);
}

void coresight_frames_reset(struct coresight_frames *frames)
{
	frames->id = 0;
	frames->frame_size = 0;
	frames->syncs = 0;
}

size_t coresight_frames_find_start(const uint8_t *bytes, size_t size)
{
	const uint8_t *sync = size ? memmem(bytes, size, FULL_SYNC, FULL_SYNC_SIZE) : NULL;
	return sync ? (size_t)(sync - bytes) : size;
}

static inline void put(struct coresight_frames *frames, uint8_t byte)
{
	if (frames->id && frames->id < CORESIGHT_IDS &&
	    (!frames->only || frames->id == frames->only))
		put_byte(&frames->bytes[frames->id], byte);
}

/* An even byte is an id if its low bit is set. The last byte has a bit for each: the low bit of
 * data, or for an id, whether the byte after it still belongs to the unit before. */
static void take_frame(struct coresight_frames *frames, const uint8_t *frame)
{
	unsigned extra = frame[CORESIGHT_FRAME_SIZE - 1];
	for (unsigned i = 0; i < CORESIGHT_FRAME_SIZE; i += 2, extra >>= 1) {
		bool has_second = i + 2 < CORESIGHT_FRAME_SIZE;
		bool is_id = frame[i] & 1;
		if (!is_id)
			put(frames, (uint8_t)(frame[i] | (extra & 1)));
		else if (!(extra & 1))
			frames->id = frame[i] >> 1;
		if (has_second)
			put(frames, frame[i + 1]);
		if (is_id)
			frames->id = frame[i] >> 1;
	}
}

static struct trail_error *hand_over(struct coresight_frames *frames)
{
	struct trail_error *err = NULL;
	for (uint8_t id = 1; id < CORESIGHT_IDS && !err; id++) {
		struct bytes_out *bytes = &frames->bytes[id];
		if (bytes->failed)
			err = error_no_memory();
		else if (bytes->size)
			err = frames->take(frames->context, id, bytes->data, bytes->size);
		bytes->size = 0;
	}
	return err;
}

/* True if it completes a barrier. */
static bool take_byte(struct coresight_frames *frames, uint8_t byte)
{
	frames->frame[frames->frame_size++] = byte;
	size_t size = frames->frame_size;
	if (size % 2)
		return false;
	if (size == FULL_SYNC_SIZE && memcmp(frames->frame, FULL_SYNC, FULL_SYNC_SIZE) == 0) {
		frames->frame_size = 0;
		return ++frames->syncs == BARRIER_SYNCS;
	}
	if (frames->frame[size - 2] == 0xff && byte == 0x7f) {
		frames->frame_size -= HALF_SYNC_SIZE;
	} else if (size == CORESIGHT_FRAME_SIZE) {
		take_frame(frames, frames->frame);
		frames->frame_size = frames->syncs = 0;
	}
	return false;
}

static bool may_have_sync(const uint8_t *frame)
{
	bool may = false;
	for (unsigned i = 0; i < CORESIGHT_FRAME_SIZE; i += 2)
		may |= frame[i] == 0xff;
	return may;
}

/* Whether it is all another unit's data. */
static bool is_unwanted(const struct coresight_frames *frames, const uint8_t *frame)
{
	const uint64_t id_bits = 0x0001000100010001;
	uint64_t halves[2];
	memcpy(halves, frame, sizeof(halves));
	little_endian_fields(halves, "88");
	return frames->only && frames->id != frames->only && !((halves[0] | halves[1]) & id_bits);
}

struct trail_error *coresight_frames_feed(struct coresight_frames *frames, const uint8_t *bytes,
					  size_t size)
{
	struct trail_error *err = NULL;
	for (const uint8_t *end = bytes + size; bytes < end && !err;) {
		if (!frames->frame_size && end - bytes >= CORESIGHT_FRAME_SIZE &&
		    !may_have_sync(bytes)) {
			if (!is_unwanted(frames, bytes))
				take_frame(frames, bytes);
			frames->syncs = 0;
			bytes += CORESIGHT_FRAME_SIZE;
		} else if (take_byte(frames, *bytes++) && frames->restart) {
			err = hand_over(frames);
			err = err ? err : frames->restart(frames->context);
			frames->id = 0;
		}
	}
	return err ? err : hand_over(frames);
}
