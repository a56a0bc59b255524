#include "analysis/stack_state.h"

#include <string.h>

#include "base/array.h"
#include "trail/chunks.h"

#define LANE_CAPACITY_MIN 8u

static bool lane_init(struct lane *lane)
{
	*lane = (struct lane){.frames = calloc(LANE_CAPACITY_MIN, sizeof(struct frame)),
			      .capacity = LANE_CAPACITY_MIN};
	return lane->frames;
}

struct trail_error *tracker_init(struct tracker *tracker, const struct trail *trail,
				 struct symbols *symbols)
{
	*tracker = (struct tracker){.symbols = symbols,
				    .expects_passages = trail_leaves_modules_out(trail)};
	TAILQ_INIT(&tracker->suspended);
	if (!lane_init(&tracker->lane))
		return error_no_memory();
	return cutter_create(trail, symbols, &tracker->cutter);
}

void tracker_release(struct tracker *tracker)
{
	tracker_start(tracker, 0);
	free(tracker->lane.frames);
	cutter_destroy(tracker->cutter);
}

void tracker_start(struct tracker *tracker, uint32_t stream)
{
	tracker->observer = (struct observer){0};
	tracker_reset(tracker, 0);
	tracker->notes = (struct tracker_notes){0};
	tracker->stream = stream;
	tracker->damaged = false;
}

void tracker_enter_space(struct tracker *tracker, uint32_t space)
{
	/* Without the code, a signal's address is merely in no known module. */
	tracker->notes.space = space;
	trail_error_destroy(cutter_enter(tracker->cutter, space));
}

static void notify(const struct tracker *tracker, enum stack_change change, size_t depth,
		   uint64_t position)
{
	if (tracker->observer.change)
		tracker->observer.change(tracker->observer.context, change,
					 &tracker->lane.frames[depth], depth, position);
}

static void notify_suspended(const struct tracker *tracker, size_t outermost, uint64_t position)
{
	for (size_t depth = tracker->lane.depth; depth >= outermost; depth--)
		notify(tracker, STACK_SUSPEND, depth, position);
}

static void notify_resumed(const struct tracker *tracker, uint64_t position)
{
	for (size_t depth = 1; depth <= tracker->lane.depth; depth++)
		notify(tracker, STACK_RESUME, depth, position);
}

static void notify_abandoned(const struct tracker *tracker, const struct lane *lane, size_t depth)
{
	for (; tracker->observer.abandon && depth > 0; depth--)
		tracker->observer.abandon(tracker->observer.context, &lane->frames[depth]);
}

static void make_root(struct frame *frame)
{
	frame->site = (struct site){0};
	frame->flags = (frame->flags & ~(uint32_t)(STACK_TAIL_CALLED | FRAME_BINDER)) | FRAME_ROOT;
}

static void drop_outer_half(struct tracker *tracker, uint64_t position)
{
	struct lane *lane = &tracker->lane;
	size_t dropped = lane->depth / 2;
	notify_suspended(tracker, 1, position);
	notify_abandoned(tracker, lane, dropped);
	lane->depth -= dropped;
	memmove(lane->frames + 1, lane->frames + 1 + dropped, lane->depth * sizeof(struct frame));
	make_root(&lane->frames[1]);
	lane->truncated = true;
	tracker->truncations++;
	notify_resumed(tracker, position);
}

bool tracker_reserve(struct tracker *tracker, size_t depth)
{
	struct lane *lane = &tracker->lane;
	if (!ARRAY_RESERVE(lane->frames, lane->capacity, depth + 1)) {
		tracker->out_of_memory = true;
		return false;
	}
	/* The fast path pushes whenever there is room. */
	if (lane->capacity > STACK_DEPTH_MAX + 1)
		lane->capacity = STACK_DEPTH_MAX + 1;
	return true;
}

void tracker_push(struct tracker *tracker, const struct frame *frame)
{
	struct lane *lane = &tracker->lane;
	if (lane->depth + 1 == lane->capacity &&
	    (lane->depth == STACK_DEPTH_MAX || !tracker_reserve(tracker, lane->depth + 1)))
		drop_outer_half(tracker, frame->entered);
	lane->frames[++lane->depth] = *frame;
	notify(tracker, STACK_ENTER, lane->depth, frame->entered);
}

void tracker_pop_to(struct tracker *tracker, size_t depth, enum stack_change how, uint64_t position)
{
	for (; tracker->lane.depth > depth; tracker->lane.depth--)
		notify(tracker, how, tracker->lane.depth, position);
}

static void unlist(struct tracker *tracker, struct lane *lane)
{
	TAILQ_REMOVE(&tracker->suspended, lane, link);
	tracker->suspended_count--;
	tracker->suspended_frames -= lane->capacity;
}

static void enlist(struct tracker *tracker, struct lane *lane)
{
	while (tracker->suspended_count >= SUSPENDED_LANES_MAX ||
	       tracker->suspended_frames > SUSPENDED_FRAMES_MAX)
		tracker_abandon(tracker, TAILQ_FIRST(&tracker->suspended));
	TAILQ_INSERT_TAIL(&tracker->suspended, lane, link);
	tracker->suspended_count++;
	tracker->suspended_frames += lane->capacity;
}

void tracker_abandon(struct tracker *tracker, struct lane *lane)
{
	notify_abandoned(tracker, lane, lane->depth);
	unlist(tracker, lane);
	free(lane->frames);
	free(lane);
}

/* Makes `other` the current lane, and keeps the one that was in its place. */
static void exchange(struct tracker *tracker, struct lane *other, uint64_t position)
{
	notify_suspended(tracker, 1, position);
	struct lane next = *other;
	*other = tracker->lane;
	tracker->lane = next;
	tracker->lane.saved_in = 0;
	tracker->lane.loading = 0;
	enlist(tracker, other);
	if (other->depth == 0)
		tracker_abandon(tracker, other);
	notify_resumed(tracker, position);
}

static struct lane *lane_create(struct tracker *tracker)
{
	struct lane *lane = malloc(sizeof(*lane));
	if (lane && lane_init(lane))
		return lane;
	free(lane);
	tracker->out_of_memory = true;
	return NULL;
}

void tracker_suspend(struct tracker *tracker, uint64_t position)
{
	struct lane *empty = lane_create(tracker);
	if (empty)
		exchange(tracker, empty, position);
	else
		tracker_pop_to(tracker, 0, STACK_UNWIND, position);
}

void tracker_resume(struct tracker *tracker, struct lane *lane, uint64_t position)
{
	unlist(tracker, lane);
	exchange(tracker, lane, position);
}

void tracker_split(struct tracker *tracker, size_t depth, uint64_t position)
{
	size_t count = tracker->lane.depth - depth + 1;
	struct lane *lane = malloc(sizeof(*lane));
	struct frame *frames = calloc(count + 1, sizeof(*frames));
	if (!lane || !frames) {
		free(lane);
		free(frames);
		tracker->out_of_memory = true;
		tracker_pop_to(tracker, depth - 1, STACK_UNWIND, position);
		return;
	}

	notify_suspended(tracker, depth, position);
	memcpy(frames + 1, tracker->lane.frames + depth, count * sizeof(*frames));
	make_root(&frames[1]);
	*lane = (struct lane){.frames = frames, .depth = count, .capacity = count + 1};
	tracker->lane.depth = depth - 1;
	enlist(tracker, lane);
}

void tracker_reset(struct tracker *tracker, uint64_t position)
{
	tracker_pop_to(tracker, 0, STACK_UNWIND, position);
	while (tracker->suspended_count)
		tracker_abandon(tracker, TAILQ_FIRST(&tracker->suspended));
	tracker->lane =
		(struct lane){.frames = tracker->lane.frames, .capacity = tracker->lane.capacity};
	tracker->notes =
		(struct tracker_notes){.space = tracker->notes.space, .tid = tracker->notes.tid};
}

void tracker_attach(struct tracker *tracker, const struct observer *observer, uint64_t position)
{
	tracker->observer = *observer;
	notify_resumed(tracker, position);
}

void tracker_detach(struct tracker *tracker, uint64_t position)
{
	notify_suspended(tracker, 1, position);
	notify_abandoned(tracker, &tracker->lane, tracker->lane.depth);
	for (struct lane *lane = TAILQ_FIRST(&tracker->suspended); lane;
	     lane = TAILQ_NEXT(lane, link))
		notify_abandoned(tracker, lane, lane->depth);
	tracker->observer = (struct observer){0};
}

static void inherit(struct lane *lane, uint64_t start)
{
	for (size_t depth = 1; depth <= lane->depth; depth++) {
		lane->frames[depth].flags |= STACK_INHERITED;
		lane->frames[depth].entered = start;
	}
}

void tracker_fork(struct tracker *tracker, struct trail_position start)
{
	inherit(&tracker->lane, start.index);
	for (struct lane *lane = TAILQ_FIRST(&tracker->suspended); lane;
	     lane = TAILQ_NEXT(lane, link))
		inherit(lane, start.index);
	tracker->stream = start.stream;
	tracker->notes = (struct tracker_notes){.previous = tracker->notes.previous,
						.space = tracker->notes.space,
						.saw_start = tracker->notes.saw_start};
}
