/* Events of many streams, in their global order. A stream is opened only when the merge reaches
 * its time, so thousands of short processes cost little. */
#include <string.h>

#include "analysis/history_pass.h"
#include "base/array.h"
#include "base/cleanup.h"

/* Mappings and the like may come between a system call and its result. */
enum {
	RESULT_DISTANCE_MAX = 64
};

struct lane {
	const struct trail_stream *stream;
	struct selection_range range;
	struct trail_events *events;	/* NULL until the merge reaches it */
	const struct trail_event *head; /* just read, and not yet taken */
	uint64_t time;			/* of `head`, or of the stream's near edge */
	uint64_t taken;			/* by the search backwards */
};

struct merge {
	const struct trail *trail;
	const struct history_query *query;
	bool backwards;
	bool damage_is_known;
	struct lane **heap;
	size_t count;
};

static bool comes_first(const struct merge *merge, const struct lane *a, const struct lane *b)
{
	int order = COMPARE(a->time, b->time);
	order = order ? order : COMPARE(a->range.stream, b->range.stream);
	return merge->backwards ? order > 0 : order < 0;
}

static void sift_down(struct merge *merge, size_t at)
{
	struct lane **heap = merge->heap;
	for (size_t child; (child = 2 * at + 1) < merge->count; at = child) {
		if (child + 1 < merge->count && comes_first(merge, heap[child + 1], heap[child]))
			child++;
		if (!comes_first(merge, heap[child], heap[at]))
			return;
		struct lane *moved = heap[at];
		heap[at] = heap[child];
		heap[child] = moved;
	}
}

/* Sets `head`, to NULL at the range's edge. */
static struct trail_error *advance(const struct merge *merge, struct lane *lane, bool backwards)
{
	struct trail_error *error;
	while ((error = (backwards ? trail_events_prev : trail_events_next)(lane->events,
									    &lane->head))) {
		if (!trail_events_skip(lane->events))
			return error;
		if (merge->damage_is_known)
			trail_error_destroy(error);
		else
			merge->query->damage(merge->query->context, error);
	}
	if (!lane->head)
		return NULL;
	lane->time = lane->head->time;
	uint64_t index = lane->head->position.index;
	if (index < lane->range.from ||
	    (index >= lane->range.to && lane->range.to < lane->stream->end))
		lane->head = NULL;
	return NULL;
}

static struct trail_error *open_lane(const struct merge *merge, struct lane *lane)
{
	const struct selection_range *range = &lane->range;
	bool from_the_end = merge->query->last != 0;
	struct trail_position at = {range->stream, from_the_end ? range->to : range->from};
	bool after = from_the_end && range->to == lane->stream->end;
	struct trail_error *error = trail_events_create(
		merge->trail, at, after ? TRAIL_AFTER_EVENTS : TRAIL_BEFORE_EVENTS, &lane->events);
	for (uint64_t i = 0; !error && !merge->backwards && i < lane->taken; i++)
		error = advance(merge, lane, true);
	return error;
}

/* Moves the first lane on, and restores the heap. */
static struct trail_error *step(struct merge *merge)
{
	struct lane *lane = merge->heap[0];
	struct trail_error *error = lane->events ? NULL : open_lane(merge, lane);
	if (!error)
		error = advance(merge, lane, merge->backwards);
	if (!error && !lane->head) {
		trail_events_destroy(TAKE(lane->events));
		merge->heap[0] = merge->heap[--merge->count];
	}
	sift_down(merge, 0);
	return error;
}

/* Reads ahead, and comes back to the same place. */
static struct trail_error *find_result(struct lane *lane, uint64_t index, int64_t *result,
				       bool *found)
{
	size_t moves = 0;
	const struct trail_event *event = NULL;
	while (moves < RESULT_DISTANCE_MAX && !*found) {
		struct trail_error *damage = trail_events_next(lane->events, &event);
		bool at_edge = damage || !event;
		trail_error_destroy(damage); /* the merge will meet it too */
		if (at_edge)
			break;
		moves++;
		if (event->position.index != index || event->kind == TRAIL_EVENT_SYSCALL)
			break;
		*found = event->kind == TRAIL_EVENT_SYSCALL_RESULT;
		*result = *found ? event->syscall.result : 0;
	}
	struct trail_error *error = NULL;
	for (; moves > 0 && !error; moves--)
		error = trail_events_prev(lane->events, &event);
	return error;
}

static struct trail_error *show(const struct merge *merge, struct lane *lane, bool *go_on)
{
	struct trail_event event = *lane->head;
	struct history_item item = {HISTORY_ITEM_EVENT, event.position, .event = &event};
	AUTO_FREE char *text = NULL;
	int64_t result = 0;
	if (event.kind == TRAIL_EVENT_SYSCALL) {
		event.text = text = strdup(event.text);
		bool found = false;
		struct trail_error *error =
			text ? find_result(lane, event.position.index, &result, &found)
			     : error_no_memory();
		if (error)
			return error;
		item.result = found ? &result : NULL;
	}
	*go_on = merge->query->item(merge->query->context, &item);
	return NULL;
}

/* Going backwards, it only counts what each lane gives to the last events. */
static struct trail_error *run(struct merge *merge, struct lane *lanes, size_t lane_count)
{
	merge->count = 0;
	for (struct lane *lane = lanes; lane < lanes + lane_count; lane++) {
		lane->time = merge->backwards ? lane->stream->end_time : lane->stream->start_time;
		lane->head = NULL;
		if (merge->backwards || !merge->query->last || lane->taken)
			merge->heap[merge->count++] = lane;
	}
	for (size_t i = merge->count / 2; i-- > 0;)
		sift_down(merge, i);

	struct trail_error *error = NULL;
	uint64_t counted = 0;
	for (bool go_on = true; go_on && merge->count && !error;) {
		struct lane *lane = merge->heap[0];
		bool is_entry = lane->head && lane->head->kind != TRAIL_EVENT_SYSCALL_RESULT;
		if (merge->backwards) {
			lane->taken += lane->head != NULL;
			counted += is_entry;
			go_on = counted < merge->query->last;
		} else if (is_entry) {
			error = show(merge, lane, &go_on);
		}
		if (go_on && !error)
			error = step(merge);
	}
	for (size_t i = 0; i < lane_count; i++)
		trail_events_destroy(TAKE(lanes[i].events));
	return error;
}

struct trail_error *history_merge_events(const struct trail *trail,
					 const struct selection *selection,
					 const struct history_query *query)
{
	AUTO_FREE struct lane *lanes = calloc(selection->count + 1, sizeof(*lanes));
	AUTO_FREE struct lane **heap = calloc(selection->count + 1, sizeof(struct lane *));
	if (!lanes || !heap)
		return error_no_memory();
	for (size_t i = 0; i < selection->count; i++) {
		lanes[i].range = selection->ranges[i];
		lanes[i].stream = trail_stream_find(trail, lanes[i].range.stream);
	}

	struct merge merge = {.trail = trail, .query = query, .heap = heap};
	if (query->last) {
		merge.backwards = true;
		struct trail_error *error = run(&merge, lanes, selection->count);
		if (error)
			return error;
		merge.backwards = false;
		merge.damage_is_known = true;
	}
	return run(&merge, lanes, selection->count);
}
