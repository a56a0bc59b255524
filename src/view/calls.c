/* Picks out the calls that cross a grid. A frame's ticket is the position where it last began to
 * run, and its clock is the time. */
#include <sys/param.h>

#include "analysis/stack_turns.h"
#include "base/array.h"
#include "view/tracks.h"

#define HOT static inline __attribute__((always_inline))

/* Past this, the summary's grid gets coarser. They take 160 MB. */
#define SUMMARY_CALLS_MAX (1u << 22)

struct picker {
	struct profiler base;
	struct view *view;
	struct grid grid;
	uint64_t seen;
	bool is_too_deep;

	/* For the summary. */
	struct view_track *track;
	size_t kept;

	/* For what is finer. */
	struct call_list *finer;
	struct selection_range wanted;
};

bool calls_add(struct call_list *list, const struct call *call)
{
	if (!ARRAY_RESERVE(list->items, list->capacity, list->count + 1))
		return false;
	list->items[list->count++] = *call;
	return true;
}

static void coarsen(struct picker *picker)
{
	struct view *view = picker->view;
	struct grid *grid = &picker->grid;
	grid->position_shift += grid->position_shift < GRID_NO_LINES;
	grid->time_shift += grid->time_shift < GRID_NO_LINES;
	picker->kept = 0;
	for (size_t i = 0; i < view->track_count; i++) {
		struct call_list *list = &view->tracks[i].calls;
		size_t count = 0;
		for (size_t j = 0; j < list->count; j++)
			if (grid_is_crossed(*grid, &list->items[j].extent))
				list->items[count++] = list->items[j];
		picker->kept += list->count = count;
	}
}

static bool add_to_summary(struct picker *picker, const struct call *call)
{
	const struct view_track *last = picker->view->tracks + picker->view->track_count - 1;
	while (picker->track < last && (picker->track->range.stream < picker->base.watch.stream ||
					picker->track->range.to <= call->extent.from))
		picker->track++;
	bool fits = calls_add(&picker->track->calls, call);
	if (++picker->kept > SUMMARY_CALLS_MAX)
		coarsen(picker);
	return fits;
}

static bool add_to_finer(struct picker *picker, const struct call *call)
{
	return call->extent.to < picker->wanted.from || call->extent.from > picker->wanted.to ||
	       grid_is_crossed(picker->view->grid, &call->extent) || calls_add(picker->finer, call);
}

HOT struct extent extent_so_far(const struct picker *picker, const struct frame *frame)
{
	const struct cost *now = &picker->base.watch.now;
	return (struct extent){frame->ticket, now->instructions, frame->clock, now->time};
}

static __attribute__((noinline)) void keep(struct picker *picker, const struct frame *frame,
					   size_t depth, unsigned flags)
{
	if (frame->flags & STACK_INFERRED)
		flags |= CALL_INFERRED;
	if (frame->ticket != frame->entered || frame->flags & STACK_INHERITED)
		flags |= CALL_STARTED_EARLIER;
	struct call call = {extent_so_far(picker, frame), frame->function, (uint16_t)(depth - 1),
			    (uint16_t)flags};
	if (call.extent.from == call.extent.to)
		return;
	if (depth > VIEW_DEPTH_MAX)
		picker->is_too_deep = true;
	else if (!(picker->finer ? add_to_finer : add_to_summary)(picker, &call))
		profiler_fail(&picker->base, error_no_memory());
}

static __attribute__((noinline)) void add_milestone(struct picker *picker, uint64_t position)
{
	struct view *view = picker->view;
	if (!picker->finer &&
	    ARRAY_RESERVE(view->milestones, view->milestone_capacity, view->milestone_count + 1))
		view->milestones[view->milestone_count++] =
			(struct trail_position){picker->base.watch.stream, position};
}

HOT void entered(void *context, struct frame *frame, uint64_t position)
{
	struct picker *picker = context;
	stopwatch_move(&picker->base.watch, position);
	frame->ticket = position;
	frame->clock = picker->base.watch.now.time;
	if (__builtin_expect(++picker->seen % MILESTONE_CALLS == 0, 0))
		add_milestone(picker, position);
}

HOT bool crosses(const struct picker *picker, const struct frame *frame)
{
	struct extent extent = extent_so_far(picker, frame);
	return __builtin_expect(grid_is_crossed(picker->grid, &extent), 0);
}

HOT void left(void *context, struct frame *frame, uint64_t position)
{
	struct picker *picker = context;
	stopwatch_move(&picker->base.watch, position);
	if (crosses(picker, frame))
		keep(picker, frame, (size_t)(frame - picker->base.stacks->tracker.lane.frames), 0);
}

static void change(void *context, enum stack_change change, struct frame *frame, size_t depth,
		   uint64_t position)
{
	struct picker *picker = context;
	stopwatch_move_for(&picker->base.watch, change, frame->flags, frame->entered, position);
	if (change_starts_frame(change))
		entered(context, frame, position);
	else if (crosses(picker, frame))
		keep(picker, frame, depth,
		     change == STACK_SUSPEND  ? CALL_GOES_ON
		     : change == STACK_UNWIND ? CALL_UNWOUND
					      : 0);
}

static void take_turns(void *context, struct tracker *tracker, const struct scan *scan,
		       struct span turns)
{
	tracker_take_turns(tracker, scan, turns, entered, left, context);
}

static struct trail_error *pick(struct picker *picker, const struct selection *ranges)
{
	picker->base.stacks = picker->view->stacks;
	return view_play(picker->view, &picker->base, ranges,
			 (struct pass_client){.observer.change = change, .take_turns = take_turns});
}

struct trail_error *calls_summarise(struct view *view)
{
	struct picker picker = {.view = view, .grid = view->grid, .track = view->tracks};
	AUTO_SELECTION struct selection all = {0};
	struct trail_error *error = view_select_all(view, &all);
	error = error ? error : pick(&picker, &all);
	view->grid = picker.grid;
	view->call_count = picker.seen;
	view->is_too_deep = picker.is_too_deep;
	return error;
}

/* The pass goes just past a line of the summary on each side. So each call that it sees only part
 * of crosses that line, and is left to the summary, which has the whole of it. */
struct trail_error *calls_find_finer(struct view *view, const struct view_track *track,
				     struct selection_range range, struct grid grid,
				     struct call_list *out)
{
	struct picker picker = {.view = view, .grid = grid, .finer = out, .wanted = range};
	uint64_t mask = (UINT64_C(1) << view->grid.position_shift) - 1;
	uint64_t line = range.from & ~mask;
	range.from = line > track->range.from ? line - 1 : track->range.from;
	range.to = MIN((range.to | mask) + 1, track->range.to);
	return pick(&picker, &(struct selection){&range, 1});
}
