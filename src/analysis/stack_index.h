/* Snapshots spread along a trail's streams, so that no query starts far from its position. They
 * only save time, so nothing here can fail. */
#ifndef ANALYSIS_STACK_INDEX_H
#define ANALYSIS_STACK_INDEX_H

#include "analysis/stack_snapshot.h"

/* Past this, every other snapshot goes. */
#define INDEX_BYTES_MAX (32u << 20)

struct stack_index {
	const struct trail *trail;
	struct symbols *symbols;
	struct snapshot **snapshots; /* by stream, then by position */
	size_t count;
	size_t capacity;
	size_t bytes;
	uint64_t spacing;	/* the fewest instructions between two */
	uint64_t cache_minimum; /* a trail with fewer instructions gets no file */
	bool loaded;
	bool changed;
};

void index_init(struct stack_index *index, const struct trail *trail, struct symbols *symbols);

/* Writes what is new to the user's cache. */
void index_release(struct stack_index *index);

/* The last snapshot of that stream at or before the position, or NULL. It is borrowed until the
 * next offer. */
const struct snapshot *index_find(struct stack_index *index, struct trail_position at);

void index_forget_after(struct stack_index *index, struct trail_position at);

/* Keeps the state before the events at `position`, if that is worth its size. */
void index_offer(struct stack_index *index, const struct tracker *tracker, uint64_t position);

#endif
