/* A frame's ticket is its module's group. */
#include "analysis/profile_groups.h"
#include "analysis/stack_turns.h"

struct module_profiler {
	struct profiler base;
	struct groups groups;
	struct pair_map by_function;
};

static uint32_t add_function(struct module_profiler *profiler, uint32_t id)
{
	struct symbols *symbols = profiler->base.stacks->symbols;
	const struct symbol_function *function = symbols_function_by_id(symbols, id);
	struct profile_row row = {.name = symbols_module_name(symbols, function->module),
				  .module = function->module};
	uint32_t group = groups_find(&profiler->groups, (struct pair){function->module, 0}, &row);
	if (!group || !pair_map_add(&profiler->by_function, (struct pair){id, 0}, group))
		profiler_fail(&profiler->base, error_no_memory());
	profiler->groups.items[group].wanted |= profiler_wants(&profiler->base, function);
	return group;
}

static inline uint32_t group_of(struct module_profiler *profiler, uint32_t id)
{
	uint32_t group = pair_map_get(&profiler->by_function, (struct pair){id, 0});
	return group ? group : add_function(profiler, id);
}

static inline void start_frame(struct module_profiler *profiler, struct frame *frame,
			       uint64_t position, bool is_call)
{
	frame->ticket = group_of(profiler, frame->function);
	if (frame->ticket == frame[-1].ticket)
		return;

	struct group *groups = profiler->groups.items;
	struct tally *own = &groups[frame->ticket].tally;
	struct stopwatch *watch = &profiler->base.watch;
	stopwatch_move(watch, position);
	tally_hand_over(&groups[frame[-1].ticket].tally, own, watch);
	tally_open(own, watch);
	own->calls += is_call;
}

static inline void entered(void *context, struct frame *frame, uint64_t position)
{
	start_frame(context, frame, position, true);
}

static inline void left(void *context, struct frame *frame, uint64_t position)
{
	if (frame->ticket == frame[-1].ticket)
		return;
	struct group *groups = ((struct module_profiler *)context)->groups.items;
	struct stopwatch *watch = &((struct profiler *)context)->watch;
	stopwatch_move(watch, position);
	tally_hand_over(&groups[frame->ticket].tally, &groups[frame[-1].ticket].tally, watch);
	tally_close(&groups[frame->ticket].tally, watch);
}

static void change(void *context, enum stack_change change, struct frame *frame, size_t depth,
		   uint64_t position)
{
	(void)depth;
	struct stopwatch *watch = &((struct profiler *)context)->watch;
	/* The frame was not timed as it began unless its module changed. */
	if (change == STACK_LEAVE && frame->flags & STACK_STUB &&
	    frame->entered > watch->now.instructions)
		stopwatch_move(watch, frame->entered);
	stopwatch_move_for(watch, change, frame->flags, frame->entered, position);
	if (change_starts_frame(change))
		start_frame(context, frame, position,
			    change == STACK_ENTER && !(frame->flags & STACK_INFERRED));
	else
		left(context, frame, position);
}

static void take_turns(void *context, struct tracker *tracker, const struct scan *scan,
		       struct span turns)
{
	tracker_take_turns(tracker, scan, turns, entered, left, context);
}

static void take_fold(void *context, const struct scan *scan, const struct fold *fold,
		      struct frame *below, uint64_t position)
{
	struct module_profiler *profiler = context;
	stopwatch_move(&profiler->base.watch, position);
	for (uint32_t i = fold->counts.first; i < fold->counts.end; i++) {
		uint32_t group = group_of(profiler, scan->folds.counts[i].function);
		struct group *groups = profiler->groups.items;
		tally_add_fold(&groups[group].tally, &groups[below->ticket].tally,
			       &scan->folds.counts[i], &profiler->base.watch);
	}
	const struct frame *top = tracker_top(&profiler->base.stacks->tracker);
	for (struct frame *frame = below + 1; frame <= top; frame++)
		start_frame(profiler, frame, position, false);
}

struct trail_error *profile_modules(struct profiler base, struct profile *out)
{
	struct module_profiler profiler = {.base = base};
	struct pass_client client = {.observer = {.change = change},
				     .prepare = profiler_prepare,
				     .take_turns = take_turns,
				     .take_fold = take_fold};
	/* A fold does not say which functions ran. */
	client.folding.unit =
		base.request->pattern || !profiler_can_fold(&base) ? FOLD_NOTHING : FOLD_MODULES;
	struct trail_error *err = groups_init(&profiler.groups);
	if (!err)
		err = profiler_run(&profiler.base, client);
	if (!err)
		err = groups_gather(&profiler.groups, out);
	groups_release(&profiler.groups);
	pair_map_release(&profiler.by_function);
	return err;
}
