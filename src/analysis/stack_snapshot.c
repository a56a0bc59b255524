#include "analysis/stack_snapshot.h"

#include <stdlib.h>
#include <string.h>

struct saved_lane {
	uint64_t saved_in;
	uint64_t loading;
	uint32_t depth;
	uint32_t truncated;
	struct frame frames[];
};

static size_t saved_size(size_t depth)
{
	return sizeof(struct saved_lane) + depth * sizeof(struct frame);
}

size_t snapshot_size(const struct tracker *tracker)
{
	size_t size = sizeof(struct snapshot) + saved_size(tracker->lane.depth);
	for (const struct lane *lane = TAILQ_FIRST(&tracker->suspended); lane;
	     lane = TAILQ_NEXT(lane, link))
		size += saved_size(lane->depth);
	return size;
}

static struct saved_lane *save_lane(const struct lane *lane, struct saved_lane *saved)
{
	*saved = (struct saved_lane){lane->saved_in, lane->loading, (uint32_t)lane->depth,
				     lane->truncated};
	for (size_t i = 0; i < lane->depth; i++) {
		saved->frames[i] = lane->frames[i + 1];
		saved->frames[i].clock = 0;
		saved->frames[i].ticket = 0;
	}
	return (struct saved_lane *)(saved->frames + saved->depth);
}

struct snapshot *snapshot_take(const struct tracker *tracker, uint64_t position)
{
	size_t size = snapshot_size(tracker);
	struct snapshot *snapshot = malloc(size);
	if (!snapshot)
		return NULL;
	*snapshot = (struct snapshot){
		.size = size,
		.position = position,
		.stream = tracker->stream,
		.lane_count = (uint32_t)tracker->suspended_count + 1,
		.damaged = tracker->damaged,
		.notes = tracker->notes,
	};

	struct saved_lane *saved = (struct saved_lane *)(snapshot + 1);
	for (const struct lane *lane = TAILQ_FIRST(&tracker->suspended); lane;
	     lane = TAILQ_NEXT(lane, link))
		saved = save_lane(lane, saved);
	save_lane(&tracker->lane, saved);
	return snapshot;
}

struct snapshot *snapshot_copy(const struct snapshot *snapshot)
{
	struct snapshot *copy = malloc(snapshot->size);
	return copy ? memcpy(copy, snapshot, snapshot->size) : NULL;
}

void snapshot_restore(const struct snapshot *snapshot, struct tracker *tracker)
{
	tracker_start(tracker, snapshot->stream);
	const struct saved_lane *saved = (const struct saved_lane *)(snapshot + 1);
	for (uint32_t i = 0; i < snapshot->lane_count; i++) {
		if (i > 0)
			tracker_suspend(tracker, 0);
		if (!tracker_reserve(tracker, saved->depth))
			return;

		struct lane *lane = &tracker->lane;
		memcpy(lane->frames + 1, saved->frames, saved->depth * sizeof(struct frame));
		lane->depth = saved->depth;
		lane->saved_in = saved->saved_in;
		lane->loading = saved->loading;
		lane->truncated = saved->truncated;
		saved = (const struct saved_lane *)(saved->frames + saved->depth);
	}
	tracker->notes = snapshot->notes;
	tracker->damaged = snapshot->damaged;
}

static bool import_lane(struct saved_lane *saved, const uint32_t *ids, size_t id_count)
{
	if (saved->depth &&
	    (saved->frames[0].flags & (FRAME_ROOT | STACK_TAIL_CALLED)) != FRAME_ROOT)
		return false;
	for (uint32_t i = 0; i < saved->depth; i++) {
		struct frame *frame = &saved->frames[i];
		if (!frame->function || frame->function >= id_count || frame->region >= id_count ||
		    frame->clock || frame->ticket)
			return false;
		frame->function = ids[frame->function];
		frame->region = ids[frame->region];
	}
	return true;
}

bool snapshot_import(struct snapshot *snapshot, const uint32_t *ids, size_t id_count)
{
	struct piece *previous = &snapshot->notes.previous;
	if (snapshot->size < sizeof(*snapshot) || previous->function >= id_count)
		return false;
	previous->function = ids[previous->function];

	size_t left = snapshot->size - sizeof(*snapshot);
	struct saved_lane *saved = (struct saved_lane *)(snapshot + 1);
	for (uint32_t i = 0; i < snapshot->lane_count; i++) {
		if (left < sizeof(*saved) || saved->depth > STACK_DEPTH_MAX ||
		    left < saved_size(saved->depth) || !import_lane(saved, ids, id_count))
			return false;
		left -= saved_size(saved->depth);
		saved = (struct saved_lane *)(saved->frames + saved->depth);
	}
	return left == 0;
}
