/* A tracker's state as one flat block of memory, to keep, or to write to a file. */
#ifndef ANALYSIS_STACK_SNAPSHOT_H
#define ANALYSIS_STACK_SNAPSHOT_H

#include "analysis/stack_state.h"

/* Its lanes follow it, the current one last. Free it with free(). */
struct snapshot {
	uint64_t size; /* of the whole, and a multiple of 8 */
	uint64_t position;
	uint32_t stream;
	uint32_t lane_count;
	uint64_t damaged;
	struct tracker_notes notes;
};

size_t snapshot_size(const struct tracker *tracker);

/* These return NULL if memory runs out. */
struct snapshot *snapshot_take(const struct tracker *tracker, uint64_t position);
struct snapshot *snapshot_copy(const struct snapshot *snapshot);

/* The tracker loses its observer. */
void snapshot_restore(const struct snapshot *snapshot, struct tracker *tracker);

/* Checks one that came from a file, given that `size` bytes are there, and changes each function
 * id N in it to `ids[N]`. */
bool snapshot_import(struct snapshot *snapshot, const uint32_t *ids, size_t id_count);

#endif
