/* Tracepoint frames in a trail. docs/format.md specifies their chunks.
 *
 * A saved frame is laid out as in agent/frames.h, but its registers are in GDB's order. */
#ifndef ANALYSIS_SAVED_FRAMES_H
#define ANALYSIS_SAVED_FRAMES_H

#include "agent/frames.h"
#include "analysis/selection.h"
#include "trail/attachment.h"

#define SAVED_FRAMES_BYTES_MAX (UINT64_C(8) << 30)

struct frames_description {
	char *lines; /* as in a tfile's header, but with no `R` line and no count of frames */
	uint32_t register_size; /* of a `g` packet */
	bool is_big_endian;
	uint64_t frame_count; /* set by reading */
};

/* The caller frees `out->lines`, which is NULL if the trail has no frames. */
struct trail_error *saved_frames_describe(const struct trail *trail,
					  struct frames_description *out);

/* The frame is whole and sound, and is only lent. */
typedef struct trail_error *saved_frame_fn(void *context, struct agent_bytes frame);

/* Oldest first. `selection` may be NULL; a frame whose position is unknown is in every one. */
struct trail_error *saved_frames_visit(const struct trail *trail, const struct selection *selection,
				       saved_frame_fn *visit, void *context);

/* Set the first two, and zero the rest. */
struct frames_writer {
	attachment_append_fn *append;
	void *context;
	struct bytes_out pending;
	uint64_t first, count; /* of those frames */
	uint64_t bytes;
};

/* A saved_frame_fn for a `struct frames_writer`. */
struct trail_error *frames_writer_add(void *context, struct agent_bytes frame);

/* Until then, a reader sees no frames. */
struct trail_error *frames_writer_finish(struct frames_writer *writer,
					 const struct frames_description *description);
void frames_writer_release(struct frames_writer *writer);

#endif
