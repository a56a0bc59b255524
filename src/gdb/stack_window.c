#include "gdb/stack_window.h"

#include <sys/param.h>

#include "base/array.h"
#include "trail/search.h"

/* Walking this far costs a small part of getting to the window at all. */
#define WINDOW_REACH 32768u
/* Stepping over a call visits both of its ends, and users go back and forth between threads. */
#define WINDOWS 4

/* From this position on, that node is the innermost. Both count from 1. */
struct mark {
	uint64_t index;
	size_t node;
};

struct window {
	struct trail_position from; /* stream 0 while it is unused */
	uint64_t to;
	uint64_t last_used;
	struct stack_node *nodes;
	size_t node_count;
	size_t node_capacity;
	struct mark *marks;
	size_t mark_count;
	size_t mark_capacity;
	size_t top; /* during the walk; 0 for no frame */
	bool out_of_memory;
};

struct stack_windows {
	const struct trail *trail;
	struct stacks *stacks;
	struct window windows[WINDOWS];
	uint64_t uses;
};

struct trail_error *stack_windows_create(const struct trail *trail, struct symbols *symbols,
					 struct stack_windows **out)
{
	struct stack_windows *windows = calloc(1, sizeof(*windows));
	if (!windows)
		return error_no_memory();
	windows->trail = trail;
	struct trail_error *err = stacks_create(trail, symbols, NULL, &windows->stacks);
	if (err)
		free(windows);
	else
		*out = windows;
	return err;
}

void stack_windows_destroy(struct stack_windows *windows)
{
	if (!windows)
		return;
	for (size_t i = 0; i < WINDOWS; i++) {
		free(windows->windows[i].nodes);
		free(windows->windows[i].marks);
	}
	stacks_destroy(windows->stacks);
	free(windows);
}

static void pop_to(struct window *window, size_t depth)
{
	while (window->top && window->nodes[window->top - 1].depth > depth) {
		uint32_t behind = window->nodes[window->top - 1].behind;
		window->top = behind ? window->top - behind : 0;
	}
}

static void push(void *context, const struct stack_frame *frame, size_t depth)
{
	struct window *window = context;
	pop_to(window, depth - 1);
	if (!ARRAY_RESERVE(window->nodes, window->node_capacity, window->node_count + 1)) {
		window->out_of_memory = true;
		return;
	}
	size_t behind = window->top ? window->node_count + 1 - window->top : 0;
	window->nodes[window->node_count++] =
		(struct stack_node){*frame, (uint32_t)depth, (uint32_t)behind};
	window->top = window->node_count;
}

static void take_change(void *context, enum stack_change change, const struct stack_frame *frame,
			size_t depth, struct trail_position at)
{
	(void)at;
	if (change == STACK_ENTER || change == STACK_RESUME)
		push(context, frame, depth);
	else
		pop_to(context, depth - 1);
}

static void mark(struct window *window, uint64_t index)
{
	if (window->mark_count && window->marks[window->mark_count - 1].node == window->top)
		return;
	if (ARRAY_RESERVE(window->marks, window->mark_capacity, window->mark_count + 1))
		window->marks[window->mark_count++] = (struct mark){index, window->top};
	else
		window->out_of_memory = true;
}

static bool take_step(void *context, const struct trail_step *step, size_t depth)
{
	(void)depth;
	if (step->kind == TRAIL_STEP_RUN)
		mark(context, step->position.index);
	return true;
}

static void pass_damage(void *context, struct trail_error *error)
{
	(void)context;
	trail_error_destroy(error);
}

static struct trail_error *fill(struct stack_windows *windows, struct window *window,
				struct trail_position at)
{
	const struct trail_stream *stream = trail_stream_find(windows->trail, at.stream);
	struct trail_position from = {at.stream,
				      at.index - MIN(at.index - stream->first, WINDOW_REACH)};
	uint64_t to = MIN(at.index + WINDOW_REACH, stream->end);
	window->from.stream = 0;
	window->node_count = window->mark_count = window->top = 0;
	window->out_of_memory = false;

	struct stack_visitor visitor = {window, push, take_change, take_step, pass_damage};
	struct trail_error *err = stacks_walk(windows->stacks, from, to, &visitor);
	if (to == stream->end)
		mark(window, to++);
	if (err || window->out_of_memory)
		return err ? err : error_no_memory();
	window->from = from;
	window->to = to;
	return NULL;
}

static bool covers(const struct window *window, struct trail_position at)
{
	return window->from.stream == at.stream && window->from.index <= at.index &&
	       at.index < window->to;
}

struct trail_error *stack_windows_at(struct stack_windows *windows, struct trail_position at,
				     const struct stack_node **out)
{
	struct trail_error *err = trail_position_check(windows->trail, at);
	if (err)
		return err;
	struct window *window = windows->windows;
	for (size_t i = 1; i < WINDOWS && !covers(window, at); i++) {
		struct window *other = &windows->windows[i];
		if (covers(other, at) || other->last_used < window->last_used)
			window = other;
	}
	if (!covers(window, at) && (err = fill(windows, window, at)))
		return err;

	window->last_used = ++windows->uses;
	size_t marks = COUNT_LEADING(window->mark_count, window->marks[i].index <= at.index);
	size_t node = marks ? window->marks[marks - 1].node : 0;
	*out = node ? &window->nodes[node - 1] : NULL;
	return NULL;
}
