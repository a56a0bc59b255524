/* Finding the files that perf's records name, and the kernel's code and symbols. */
#ifndef HARDWARE_PERF_IMAGES_H
#define HARDWARE_PERF_IMAGES_H

#include "hardware/perf_world.h"
#include "trail/samples.h"

struct perf_mapping {
	uint64_t address;
	uint64_t size;
	uint64_t offset;
	uint64_t inode; /* 0 if unknown */
	struct perf_build_id build_id;
	const char *path;
};

/* `needs_code` is false where there are only samples. */
struct trail_error *perf_images_create(struct perf_world *world, bool needs_code,
				       struct perf_images **out);

/* Accepts NULL. */
void perf_images_destroy(struct perf_images *images);

/* What every process shares: the kernel, and what the user gave with --image. */
struct space *perf_images_shared_space(const struct perf_images *images);

/* Gives NULL for memory that no file backs. A file that is not at hand gives an empty binary. */
struct trail_error *perf_images_find(struct perf_images *images, const struct perf_mapping *mapping,
				     struct binary **out);

struct trail_error *perf_images_map_kernel(struct perf_images *images,
					   const struct perf_mapping *mapping);

/* Also writes the name of a kernel function, at the next flush, when it is first asked about. */
struct trail_error *perf_images_place(struct perf_images *images, struct space *space,
				      uint64_t address, struct sample_place *out);
struct trail_error *perf_images_flush(struct perf_images *images);

#endif
