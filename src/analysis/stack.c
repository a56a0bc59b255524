#include "analysis/stack.h"

#include <stdlib.h>

#include "analysis/stack_pass.h"
#include "trail/cursor_ahead.h"
#include "trail/threads.h"

/* How often a walk lets go of the code that it has read. */
#define PINNED_RUNS_MAX (1u << 20)

struct walk {
	struct stacks *stacks;
	const struct stack_visitor *visitor;
	stack_skim_fn *skim;
	uint64_t to;
	uint64_t runs;
	bool stopped;
};

struct trail_error *stacks_create(const struct trail *trail, struct symbols *symbols,
				  stacks_progress_fn *progress, struct stacks **out)
{
	struct stacks *stacks = malloc(sizeof(*stacks));
	if (!stacks)
		return error_no_memory();
	*stacks = (struct stacks){.trail = trail, .symbols = symbols, .progress = progress};
	index_init(&stacks->index, trail, symbols);
	struct trail_error *err = tracker_init(&stacks->tracker, trail, symbols);
	if (err) {
		stacks_destroy(stacks);
		return err;
	}
	*out = stacks;
	return NULL;
}

void stacks_destroy(struct stacks *stacks)
{
	if (!stacks)
		return;
	tracker_release(&stacks->tracker);
	index_release(&stacks->index);
	free(stacks);
}

struct trail_error *stacks_let_go(struct stacks *stacks)
{
	tracker_release(&stacks->tracker);
	return tracker_init(&stacks->tracker, stacks->trail, stacks->symbols);
}

void stacks_forget_after(struct stacks *stacks, struct trail_position at)
{
	index_forget_after(&stacks->index, at);
}

static struct stack_place known_place(const struct site *site)
{
	return site->end == HIDDEN_ADDRESS ? (struct stack_place){0} : site_place(site);
}

static struct stack_frame describe(const struct stacks *stacks, const struct frame *frame)
{
	const struct frame *base = frame;
	while (base->flags & STACK_TAIL_CALLED)
		base--;
	return (struct stack_frame){
		.function = symbols_function_by_id(stacks->symbols, frame->function),
		.call_site = known_place(&frame->site),
		.return_address = base->site.end == HIDDEN_ADDRESS ? 0 : base->site.end,
		.entered = {stacks->tracker.stream, frame->entered},
		.flags = frame->flags & FRAME_PUBLIC,
	};
}

static void tell_change(void *context, enum stack_change change, struct frame *frame, size_t depth,
			uint64_t position)
{
	const struct walk *walk = context;
	struct stack_frame described = describe(walk->stacks, frame);
	walk->visitor->change(walk->visitor->context, change, &described, depth,
			      (struct trail_position){described.entered.stream, position});
}

static void tell_step(struct walk *walk, const struct trail_step *step)
{
	const struct stack_visitor *visitor = walk->visitor;
	if (visitor->step &&
	    !visitor->step(visitor->context, step, walk->stacks->tracker.lane.depth))
		walk->stopped = true;
}

static struct trail_error *walk_run(struct walk *walk, struct trail_step step)
{
	struct tracker *tracker = &walk->stacks->tracker;
	if (walk->runs++ % PINNED_RUNS_MAX == 0 || step.space != tracker->notes.space) {
		tracker->notes.space = step.space;
		struct trail_error *err = cutter_enter(tracker->cutter, step.space);
		if (err)
			return err;
	}

	uint64_t left = walk->to - step.position.index;
	struct flow_run run = {step.block_number,
			       step.first + (left < step.count ? (uint32_t)left : step.count)};
	while (step.first < run.count && !walk->stopped) {
		struct piece piece;
		struct trail_error *err = cutter_cut(tracker->cutter, run, step.first, &piece);
		if (err)
			return err;
		tracker_follow(tracker, &piece, step.position.index);
		step.address = piece.address;
		step.count = piece.count;
		tell_step(walk, &step);
		step.first += piece.count;
		step.position.index += piece.count;
	}
	return NULL;
}

static void walk_event(struct walk *walk, const struct trail_step *step)
{
	struct cue cue;
	tell_step(walk, step);
	if (!walk->stopped && cue_from_event(step->event, &cue))
		tracker_take_cue(&walk->stacks->tracker, &cue, step->position.index);
}

static void offer_skim(const struct walk *walk, struct trail_cursor *cursor)
{
	struct flow_ahead ahead;
	if (!cursor_look_ahead(cursor, &ahead))
		return;
	ahead.limit = ahead.limit < walk->to ? ahead.limit : walk->to;
	if (walk->skim(walk->visitor->context, &ahead))
		cursor_catch_up(cursor, &ahead);
}

static struct trail_error *walk_cursor(struct walk *walk, struct trail_cursor *cursor, bool to_end)
{
	const struct stack_visitor *visitor = walk->visitor;
	struct tracker *tracker = &walk->stacks->tracker;
	struct trail_error *err = NULL;
	while (!err && !walk->stopped &&
	       (to_end || trail_cursor_position(cursor).index < walk->to)) {
		const struct trail_step *step;
		if ((err = trail_cursor_next(cursor, &step))) {
			if (!visitor->damage || !(step = trail_cursor_skip(cursor)))
				break;
			tracker->damaged = true;
			visitor->damage(visitor->context, err);
			err = NULL;
		}
		if (step->kind == TRAIL_STEP_END || (!to_end && step->position.index >= walk->to))
			break;
		if (step->kind == TRAIL_STEP_RUN)
			err = walk_run(walk, *step);
		else
			walk_event(walk, step);
		if (walk->skim && step->kind == TRAIL_STEP_RUN && !err && !walk->stopped)
			offer_skim(walk, cursor);
	}
	return !err && tracker->out_of_memory ? error_no_memory() : err;
}

struct trail_error *stacks_walk(struct stacks *stacks, struct trail_position from, uint64_t to,
				const struct stack_visitor *visitor)
{
	return stacks_skim(stacks, from, to, visitor, NULL);
}

struct trail_error *stacks_skim(struct stacks *stacks, struct trail_position from, uint64_t to,
				const struct stack_visitor *visitor, stack_skim_fn *skim)
{
	struct selection_range range = {from.stream, from.index, from.index};
	struct trail_cursor *cursor;
	struct trail_error *err =
		stacks_pass(stacks, &(struct selection){&range, 1},
			    &(struct pass_client){.folding.unit = FOLD_FUNCTIONS});
	if (err || (err = trail_cursor_create(stacks->trail, from, &cursor)))
		return err;

	struct tracker *tracker = &stacks->tracker;
	for (size_t depth = 1; visitor->initial && depth <= tracker->lane.depth; depth++) {
		struct stack_frame frame = describe(stacks, &tracker->lane.frames[depth]);
		visitor->initial(visitor->context, &frame, depth);
	}

	struct walk walk = {stacks, visitor, skim, .to = to};
	if (visitor->change)
		tracker->observer = (struct observer){&walk, .change = tell_change};
	err = walk_cursor(&walk, cursor, to >= trail_stream_find(stacks->trail, from.stream)->end);
	tracker->observer = (struct observer){0};
	trail_cursor_destroy(cursor);
	return err;
}

static bool stop_at_run(void *context, const struct trail_step *step, size_t depth)
{
	(void)depth;
	bool *ran = context;
	*ran = step->kind == TRAIL_STEP_RUN;
	return !*ran;
}

struct trail_error *stacks_at(struct stacks *stacks, struct trail_position at,
			      struct call_stack *out)
{
	at = trail_position_in_thread(stacks->trail, at);
	bool ran = false;
	struct stack_visitor visitor = {.context = &ran, .step = stop_at_run};
	struct trail_error *err = stacks_walk(stacks, at, at.index + 1, &visitor);
	if (err)
		return err;

	const struct tracker *tracker = &stacks->tracker;
	const struct lane *lane = &tracker->lane;
	const struct piece *last = &tracker->notes.previous;
	struct stack_frame *frames = calloc(lane->depth + 1, sizeof(*frames));
	if (!frames)
		return error_no_memory();
	for (size_t i = 0; i < lane->depth; i++)
		frames[i] = describe(stacks, &lane->frames[lane->depth - i]);
	*out = (struct call_stack){
		.frames = frames,
		.depth = lane->depth,
		.place = ran ? piece_place(last) : known_place(&last->last),
		.joined_late = !tracker->damaged && !tracker->notes.saw_start,
		.truncated = lane->truncated,
		.damaged = tracker->damaged,
		.stray = tracker->notes.stray,
	};
	return NULL;
}

void call_stack_release(struct call_stack *stack)
{
	free(stack->frames);
	*stack = (struct call_stack){0};
}
