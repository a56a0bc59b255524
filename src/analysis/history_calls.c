/* The tree of calls.
 *
 * One printf is dozens of calls, so by default the tree leaves out the calls that the C runtime
 * makes to itself, stubs and the dynamic linker. What the runtime calls back stays, and so do the
 * frames that a fatal signal struck in. */
#include "analysis/history_pass.h"
#include "base/array.h"
#include "base/cleanup.h"

struct open_call {
	struct stack_frame frame;
	size_t depth_inside; /* of the calls that it makes */
	bool visible;
	bool listed;	     /* it has had its line */
	bool selected;	     /* it is, or is inside, a call that the query wants */
	bool folds_runtime;  /* the runtime's functions are hidden when it calls them */
	bool passes_through; /* a visible caller's call is still on its way, as in lazy binding */
	bool unfolded;
	struct trail_moment start;
	uint64_t ticket; /* of its line, which awaits its duration; or 0 */
};

struct call_walk {
	struct history_pass *pass;
	struct open_call *calls;
	size_t depth;
	size_t capacity;

	/* A call is held back until it ends or shows something inside. If it ends, it waits in
	 * `leaves` for more like it. */
	size_t held; /* its depth in `calls`, from 1; or 0 */
	struct history_item leaves;
	bool unwound;
	bool restarted; /* by an exec or a gap, which is no unwinding to tell of */

	/* It waits for the frame that it struck in, which may be entered after it. */
	const struct trail_event *fatal_signal;
};

static struct history_item item_of(const struct open_call *call, enum history_item_kind kind)
{
	return (struct history_item){
		.kind = kind,
		.position = call->frame.entered,
		.function = call->frame.function,
		.place = call->frame.call_site,
		.depth = call->depth_inside - 1,
		.moment = call->start,
		.flags = call->frame.flags,
		.repeats = 1,
	};
}

static size_t depth_inside(const struct call_walk *walk)
{
	return walk->depth ? walk->calls[walk->depth - 1].depth_inside : 0;
}

/* Lists the open calls outside `depth` that have had no line, so that the tree has its trunk. */
static void list_callers(struct call_walk *walk, size_t depth)
{
	if (!history_is_showing(walk->pass))
		return;
	size_t first = walk->depth;
	while (first > 0 && !walk->calls[first - 1].listed)
		first--;
	size_t end = first;
	size_t unlisted = 0;
	for (; end < walk->depth && walk->calls[end].depth_inside <= depth; end++)
		unlisted += walk->calls[end].visible;

	size_t omitted = unlisted > HISTORY_CALLERS_MAX ? unlisted - HISTORY_CALLERS_MAX : 0;
	for (size_t i = first, seen = 0; i < end; i++) {
		struct open_call *call = &walk->calls[i];
		call->listed = true;
		if (!call->visible)
			continue;
		struct history_item item = item_of(call, HISTORY_ITEM_CALLER);
		if (++seen == omitted)
			item = (struct history_item){HISTORY_ITEM_OUTER, item.position,
						     .depth = item.depth, .moment = item.moment,
						     .repeats = omitted};
		if (seen < omitted)
			continue;
		history_show(walk->pass, &item);
		call->ticket = walk->pass->ticket;
	}
}

static void add_entry(struct call_walk *walk, const struct history_item *item)
{
	list_callers(walk, item->depth);
	history_add_entry(walk->pass, item);
}

static void add_open_call(struct call_walk *walk, struct open_call *call,
			  enum history_item_kind kind)
{
	bool showing = history_is_showing(walk->pass);
	struct history_item item = item_of(call, kind);
	add_entry(walk, &item);
	call->listed = showing;
	call->ticket = showing ? walk->pass->ticket : 0;
}

static void flush_leaves(struct call_walk *walk)
{
	if (walk->leaves.repeats)
		add_entry(walk, &walk->leaves);
	walk->leaves.repeats = 0;
}

static void flush(struct call_walk *walk)
{
	flush_leaves(walk);
	if (walk->held)
		add_open_call(walk, &walk->calls[walk->held - 1], HISTORY_ITEM_CALL);
	walk->held = 0;
}

/* Only its stub tells what a call into a module that was left out is to. */
static void name_after_stub(struct open_call *call, const struct open_call *stub)
{
	if (stub->visible || !(stub->frame.flags & STACK_STUB) ||
	    !(call->frame.flags & STACK_TAIL_CALLED))
		return;
	call->frame = stub->frame;
	call->start = stub->start;
	call->frame.flags = (stub->frame.flags & ~(uint32_t)STACK_STUB) | STACK_FILTERED;
}

/* The function that a recording starts or resumes in is listed, even if it is the runtime's. That
 * which a new thread starts in is always the same. */
static bool starts_recording(const struct call_walk *walk, const struct stack_frame *frame)
{
	if (walk->depth || (frame->flags & STACK_INHERITED))
		return false;
	const struct trail_stream *stream =
		trail_stream_find(walk->pass->sources->trail, frame->entered.stream);
	return stream->origin != TRAIL_ORIGIN_THREAD || frame->entered.index > 1 ||
	       !(frame->flags & STACK_INFERRED);
}

static struct open_call classify(struct call_walk *walk, const struct stack_frame *frame)
{
	const struct history_query *query = walk->pass->query;
	const struct open_call root = {
		.selected = !query->function, .folds_runtime = true, .unfolded = query->unfolded};
	const struct open_call *caller = walk->depth ? &walk->calls[walk->depth - 1] : &root;
	unsigned traits = history_traits(walk->pass, frame->function);
	bool wanted = traits & TRAIT_WANTED;
	bool runtime = traits & TRAIT_RUNTIME;
	bool plumbing = traits & TRAIT_LOADER || frame->flags & STACK_STUB;
	bool from_program = !caller->folds_runtime ||
			    (!plumbing && starts_recording(walk, frame)) ||
			    (caller->passes_through && frame->flags & STACK_TAIL_CALLED);

	struct open_call call = {
		.frame = *frame,
		.start = history_moment(walk->pass),
		.selected = caller->selected || wanted,
		.folds_runtime = runtime,
		.passes_through = plumbing && from_program,
		.unfolded = caller->unfolded || (wanted && runtime),
	};
	if (frame->flags & STACK_FILTERED)
		name_after_stub(&call, caller);
	call.visible = call.selected &&
		       (call.unfolded || wanted || (!plumbing && (!runtime || from_program)));
	call.depth_inside = caller->depth_inside + call.visible;
	return call;
}

/* NULL if memory ran out. */
static struct open_call *push(struct call_walk *walk, struct open_call call)
{
	if (!ARRAY_RESERVE(walk->calls, walk->capacity, walk->depth + 1)) {
		history_fail(walk->pass, error_no_memory());
		return NULL;
	}
	walk->calls[walk->depth] = call;
	return &walk->calls[walk->depth++];
}

static void on_initial(void *context, const struct stack_frame *frame, size_t depth)
{
	struct history_pass *pass = ((struct call_walk *)context)->pass;
	(void)depth;
	if (pass->timing)
		stopwatch_move(&pass->watch, frame->entered.index);
	struct open_call *call = push(context, classify(context, frame));
	if (call)
		call->listed = pass->query->continues;
}

static void enter(struct call_walk *walk, const struct stack_frame *frame)
{
	struct open_call call = classify(walk, frame);
	if (call.visible && walk->held)
		flush(walk);
	if (push(walk, call) && call.visible)
		walk->held = walk->depth;

	struct history_pass *pass = walk->pass;
	if (!call.visible && call.selected && !(frame->flags & STACK_STUB) &&
	    history_is_showing(pass))
		pass->outcome.folded_calls++;
}

static void resume(struct call_walk *walk, const struct stack_frame *frame,
		   struct trail_position at)
{
	flush(walk);
	struct open_call *call = push(walk, classify(walk, frame));
	if (call && call->visible) {
		call->frame.entered = at;
		add_open_call(walk, call, HISTORY_ITEM_RESUME);
	}
}

/* Up to the stopwatch's reading. */
static struct duration duration_so_far(const struct call_walk *walk, const struct open_call *call)
{
	const struct stopwatch *watch = &walk->pass->watch;
	struct cost start = {0, call->start.time, call->start.off_cpu};
	return duration_of(cost_minus(watch->now, start),
			   !call->start.measured || !watch->measured);
}

/* STACK_SUSPEND also stands for the end of the range. */
static void complete(struct call_walk *walk, const struct open_call *call, enum stack_change change,
		     struct trail_position at)
{
	struct history_pass *pass = walk->pass;
	if (!call->ticket)
		return;
	struct history_item end = item_of(call, HISTORY_ITEM_END);
	end.position = at;
	end.moment = history_moment(pass);
	end.has_duration = pass->timing;
	end.duration = duration_so_far(walk, call);
	end.finished = change != STACK_SUSPEND;
	if (pass->sources->replay && change == STACK_LEAVE && !(end.flags & STACK_STUB))
		history_fail(pass,
			     history_read_result(&pass->values, end.function, at, &end.returned));
	if (!history_queue_complete(&pass->queue, call->ticket, &end))
		history_show(pass, &end);
}

static void end_held_call(struct call_walk *walk, struct trail_position at)
{
	struct history_item leaf = item_of(&walk->calls[walk->held - 1], HISTORY_ITEM_CALL);
	leaf.instructions = leaf.flags & STACK_FILTERED ? 0 : at.index - leaf.position.index;
	leaf.has_duration = walk->pass->timing;
	leaf.finished = true;
	leaf.duration = duration_so_far(walk, &walk->calls[walk->held - 1]);
	walk->held = 0;

	struct history_item *leaves = &walk->leaves;
	if (leaves->repeats && leaves->function == leaf.function && leaves->flags == leaf.flags &&
	    leaves->place.address == leaf.place.address && !walk->pass->query->unfolded) {
		leaves->repeats++;
		leaves->instructions += leaf.instructions;
		leaves->duration.time += leaf.duration.time;
		leaves->duration.off_cpu += leaf.duration.off_cpu;
		leaves->duration.estimated |= leaf.duration.estimated;
		walk->pass->merged++;
		return;
	}
	flush_leaves(walk);
	*leaves = leaf;
	/* Calls with values are never alike. */
	if (walk->pass->sources->replay)
		flush_leaves(walk);
}

static void leave(struct call_walk *walk, enum stack_change change, struct trail_position at)
{
	const struct open_call *call = &walk->calls[walk->depth - 1];
	if (walk->held == walk->depth && change == STACK_LEAVE)
		end_held_call(walk, at);
	else if (call->visible)
		flush(walk);
	complete(walk, call, change, at);
	walk->unwound |= call->visible && change == STACK_UNWIND && !walk->restarted;
	walk->depth--;
}

static void on_change(void *context, enum stack_change change, const struct stack_frame *frame,
		      size_t depth, struct trail_position at)
{
	struct call_walk *walk = context;
	(void)depth;
	if (walk->pass->stopped)
		return;
	if (walk->pass->timing)
		stopwatch_move_for(&walk->pass->watch, change, frame->flags, frame->entered.index,
				   at.index);
	if (change == STACK_ENTER)
		enter(walk, frame);
	else if (change == STACK_RESUME)
		resume(walk, frame, at);
	else if (walk->depth)
		leave(walk, change, at);
}

/* Says where an exception or a longjmp landed. */
static void add_unwinding(struct call_walk *walk, struct trail_position at)
{
	const struct open_call *top = walk->depth ? &walk->calls[walk->depth - 1] : NULL;
	walk->unwound = false;
	if (top && top->selected && walk->held != walk->depth)
		add_entry(walk, &(struct history_item){HISTORY_ITEM_UNWIND, at, top->frame.function,
						       .depth = top->depth_inside,
						       .moment = history_moment(walk->pass)});
}

static void reveal_innermost_calls(struct call_walk *walk)
{
	size_t first = walk->depth;
	while (first > 0 && !walk->calls[first - 1].visible && walk->calls[first - 1].selected)
		first--;
	for (size_t i = first; i < walk->depth; i++)
		walk->calls[i].depth_inside += i - first + 1;
	for (size_t i = first; i < walk->depth; i++) {
		walk->calls[i].visible = true;
		add_open_call(walk, &walk->calls[i], HISTORY_ITEM_CALL);
	}
}

static void add_event(struct call_walk *walk, const struct trail_event *event)
{
	bool selected =
		walk->depth ? walk->calls[walk->depth - 1].selected : !walk->pass->query->function;
	if (!history_shows_event(walk->pass->query, event) ||
	    (!selected && event->kind != TRAIL_EVENT_GAP))
		return;
	flush(walk);
	if (event->kind == TRAIL_EVENT_SIGNAL && !event->signal.handler)
		reveal_innermost_calls(walk);
	if (walk->pass->skip == 0)
		list_callers(walk, SIZE_MAX);
	history_add_event(walk->pass, event,
			  event->kind == TRAIL_EVENT_EXIT ? 0 : depth_inside(walk));
}

static void add_fatal_signal(struct call_walk *walk)
{
	if (walk->fatal_signal)
		add_event(walk, TAKE(walk->fatal_signal));
}

static void take_event(struct call_walk *walk, const struct trail_event *event)
{
	const struct trail_event *fatal =
		trail_stream_find(walk->pass->sources->trail, event->position.stream)->fatal_signal;
	add_fatal_signal(walk);
	walk->restarted |= event->kind == TRAIL_EVENT_EXEC ||
			   (event->kind == TRAIL_EVENT_GAP && !event->gap.passage);
	if (event->kind == TRAIL_EVENT_SIGNAL && !event->signal.handler && fatal &&
	    fatal->position.index == event->position.index)
		walk->fatal_signal = fatal;
	else
		add_event(walk, event);
}

static bool on_step(void *context, const struct trail_step *step, size_t depth)
{
	struct call_walk *walk = context;
	(void)depth;
	if (step->kind == TRAIL_STEP_RUN) {
		history_note_run(walk->pass, step);
		walk->restarted = false;
		if (walk->unwound)
			add_unwinding(walk, step->position);
	} else if (step->kind != TRAIL_STEP_END) {
		take_event(walk, step->event);
	}
	return !walk->pass->stopped;
}

static void on_damage(void *context, struct trail_error *error)
{
	history_note_damage(((struct call_walk *)context)->pass, error);
}

static void time_open_calls(struct call_walk *walk)
{
	struct history_pass *pass = walk->pass;
	struct trail_position end = {pass->range.stream, pass->range.to};
	if (!pass->timing || pass->stopped)
		return;
	stopwatch_move(&pass->watch, end.index);
	for (size_t i = walk->depth; i > 0; i--)
		complete(walk, &walk->calls[i - 1], STACK_SUSPEND, end);
}

struct trail_error *history_walk_calls(struct history_pass *pass)
{
	struct call_walk walk = {.pass = pass};
	const struct stack_visitor visitor = {&walk, on_initial, on_change, on_step, on_damage};
	struct trail_position from = {pass->range.stream, pass->range.from};
	struct trail_error *error =
		stacks_walk(pass->sources->stacks, from, pass->range.to, &visitor);
	if (!error) {
		add_fatal_signal(&walk);
		flush(&walk);
		list_callers(&walk, SIZE_MAX);
		time_open_calls(&walk);
	}
	free(walk.calls);
	return error;
}
