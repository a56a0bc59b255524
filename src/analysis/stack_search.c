#include "analysis/stack_search.h"

/* Coroutines that share the code that yields differ only a few frames further out. */
#define WAITING_FRAMES_MAX 8u

size_t lane_find_return(const struct lane *lane, size_t inner, size_t outer, uint64_t address)
{
	for (size_t depth = inner; depth > 0 && depth >= outer; depth--)
		if (frame_returns_to(&lane->frames[depth], address))
			return depth;
	return 0;
}

size_t lane_find_landing(const struct lane *lane, size_t inner, const struct piece *to,
			 bool *certain)
{
	size_t first = 0;
	size_t marked = 0;
	size_t count = 0;
	for (size_t depth = inner; (depth = lane_find_region(lane, depth, 1, to->function));
	     depth--) {
		if (count++ == 0)
			first = depth;
		if (!(lane->frames[depth].flags & FRAME_SETJMP))
			continue;
		if (marked) {
			*certain = false;
			return marked;
		}
		marked = depth;
	}
	*certain = marked || count == 1;
	return marked ? marked : first;
}

bool lane_has_setjmp(const struct lane *lane)
{
	for (size_t depth = lane->depth; depth > 0; depth--)
		if (lane->frames[depth].flags & FRAME_SETJMP)
			return true;
	return false;
}

/* Searches from both ends: a scheduler was suspended last, and the next in its queue first. */
static struct lane *find_suspended(struct tracker *tracker,
				   size_t (*match)(const struct lane *, const void *),
				   const void *wanted)
{
	struct lane *oldest = TAILQ_FIRST(&tracker->suspended);
	struct lane *newest = oldest ? TAILQ_LAST(&tracker->suspended, lane_list) : NULL;
	for (size_t seen = 0; seen < tracker->suspended_count && oldest && newest; seen += 2) {
		if (match(oldest, wanted))
			return oldest;
		if (match(newest, wanted))
			return newest;
		oldest = TAILQ_NEXT(oldest, link);
		newest = TAILQ_PREV(newest, lane_list, link);
	}
	return NULL;
}

static size_t match_saved(const struct lane *lane, const void *context)
{
	return lane->saved_in == *(const uint64_t *)context ? lane->depth : 0;
}

struct lane *suspended_find_saved(struct tracker *tracker, uint64_t context)
{
	return find_suspended(tracker, match_saved, &context);
}

static size_t match_waiting(const struct lane *lane, const void *wanted)
{
	const struct piece *to = wanted;
	for (size_t depth = lane->depth; depth > 0 && depth + WAITING_FRAMES_MAX > lane->depth;
	     depth--) {
		const struct frame *frame = &lane->frames[depth];
		if (frame_returns_to(frame, to->address))
			return depth;
		if ((frame->flags & FRAME_SETJMP) && frame->region == to->function &&
		    !(to->traits & PIECE_ENTRY))
			return depth;
	}
	return 0;
}

struct lane *suspended_find_waiting(struct tracker *tracker, const struct piece *to, size_t *depth)
{
	struct lane *lane = find_suspended(tracker, match_waiting, to);
	if (lane)
		*depth = match_waiting(lane, to);
	return lane;
}
