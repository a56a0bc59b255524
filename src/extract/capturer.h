/* Where the registers and memory of regions come from. */
#ifndef EXTRACT_CAPTURER_H
#define EXTRACT_CAPTURER_H

#include "extract/block_vectors.h"
#include "extract/capture.h"

/* Each kind embeds this. They are quickest when asked in the order of the run. */
struct capturer {
	/* The span has passed stops_check_span(). Release `out` even after a failure. */
	struct trail_error *(*capture)(struct capturer *capturer, struct block_vectors *vectors,
				       struct region_span span, struct capture *out);
	/* Sets each region's `pages`. NULL if that is too dear. */
	struct trail_error *(*count_pages)(struct capturer *capturer, struct region *regions,
					   size_t count);
	void (*destroy)(struct capturer *capturer);
};

/* Told of instructions that were replayed or run again. May be NULL. */
typedef void capturer_progress(uint64_t instructions);

/* For x86-64, from the trail's state. */
struct trail_error *capturer_create_replaying(const struct trail *trail,
					      capturer_progress *progress, struct capturer **out);

struct rerun_settings {
	const char *sysroot; /* or NULL */
	capturer_progress *progress;
	void (*warn)(struct trail_error *error); /* takes it */
};

/* For other ISAs, by running the trail's command again under qemu-user, on our standard input. */
struct trail_error *capturer_create_rerunning(const struct trail *trail,
					      struct rerun_settings settings,
					      struct capturer **out);

#endif
