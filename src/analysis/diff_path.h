/* One thread's path through the code that a comparison keeps, read a stretch at a time. */
#ifndef ANALYSIS_DIFF_PATH_H
#define ANALYSIS_DIFF_PATH_H

#include "analysis/diff.h"

/* Instructions that follow one another in memory and in time. Depths count only kept frames. */
struct stretch {
	struct pair key;
	uint64_t position;
	uint32_t depth;
	uint32_t floor; /* the least depth since the stretch before */
	uint16_t size;	/* in bytes */
	uint8_t count;
	bool follows_gap;
};

struct diff_path {
	const struct diff_run *run;
	bool keeps_libraries;
	struct selection_range left; /* not read yet */
	struct code_identities identities;
	struct stretch *stretches;
	size_t count;
	size_t next;
	uint32_t depth;
	uint32_t floor;
	bool is_in_gap; /* instructions are missing since the last stretch */
	struct trail_error *error;
};

/* Close it even after a failure. */
struct trail_error *diff_path_open(struct diff_path *path, const struct diff_run *run,
				   struct selection_range range, bool keeps_libraries);

/* Gives any error that ended the path early. */
struct trail_error *diff_path_close(struct diff_path *path);

struct stretch *diff_path_read(struct diff_path *path);

/* The stretch that comes next, or NULL at the end. */
static inline struct stretch *diff_path_peek(struct diff_path *path)
{
	return path->next < path->count ? &path->stretches[path->next] : diff_path_read(path);
}

/* Moves over the start of that stretch, or all of it. */
static inline void diff_path_take(struct diff_path *path, uint8_t count, uint16_t size)
{
	struct stretch *at = &path->stretches[path->next];
	if (count >= at->count) {
		path->next++;
		return;
	}
	*at = (struct stretch){{at->key.first, at->key.second + size},
			       at->position + count,
			       at->depth,
			       at->depth,
			       (uint16_t)(at->size - size),
			       .count = (uint8_t)(at->count - count)};
}

#endif
