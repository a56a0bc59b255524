/* An image is the life of one address space: from an exec, an attach or a fork. Its threads took
 * turns, so it replays on its own, given its parent's memory at the fork. */
#ifndef REPLAY_IMAGES_H
#define REPLAY_IMAGES_H

#include "trail/state_log.h"

/* One stream's part in an image. */
struct image_thread {
	uint32_t space;
	uint32_t stream;
	size_t first_chunk; /* among the stream's state chunks */
	size_t chunk_count;
	uint64_t first; /* the positions of its first and last entries */
	uint64_t last;
};

struct replay_image {
	uint32_t space;
	const struct image_thread *threads; /* by stream; the first began the image */
	size_t thread_count;
	struct trail_position fork; /* stream 0 unless it began there */
};

struct images {
	struct replay_image *items; /* by space */
	size_t count;
	struct image_thread *threads;
};

struct trail_error *images_list(const struct trail *trail, struct images *out);
void images_release(struct images *images);

/* NULL if there is no state there. Two images meet at an exec: `arriving` picks the earlier. */
const struct replay_image *images_find(const struct images *images, const struct trail *trail,
				       struct trail_position position, bool arriving);

/* Its place in `image->threads`, or `image->thread_count`. */
size_t image_thread_of(const struct replay_image *image, uint32_t stream);

#endif
