/* The function table and the flame graph, from one pass. `report` folds calls away unseen, so its
 * profile can give neither every function's distribution nor their callers.
 *
 * A frame's clock is 0 unless it is a call that began in the range. It is then one more than the
 * instructions that the call ran before it was last suspended, and the ticket is their time. */
#include <string.h>
#include <sys/param.h>

#include "analysis/pair_map.h"
#include "analysis/stack_turns.h"
#include "base/array.h"
#include "base/cleanup.h"
#include "view/tracks.h"

#define HOT static inline __attribute__((always_inline))

/* Past this many different stacks, a new one counts towards its caller's. */
#define NODES_MAX (1u << 21)

/* The flame graph leaves out what is below one part in this many, on both axes. */
#define NODE_SHARE 20000u

/* By powers of two; the last takes all that is larger. */
#define BARS 44

enum axis {
	BY_POSITION,
	BY_TIME,
	AXES
};

struct slowest {
	uint64_t above; /* one more than its cost, or 0 if there is none */
	uint32_t stream;
	struct extent extent;
};

struct function_totals {
	uint64_t calls;
	uint64_t live;
	uint64_t self[AXES];
	uint64_t total[AXES];
	struct slowest slowest[AXES];
	uint64_t bars[AXES][BARS];
};

/* A stack. The first is the root, and the second takes the calls that have none. */
struct node {
	uint64_t total[AXES];
	uint32_t parent;
	uint32_t function;
	uint32_t guess; /* the child that was entered last */
	uint32_t place; /* in the output */
};

enum {
	NODE_ROOT,
	NODE_OVERFLOW
};

struct open_call {
	uint64_t start[AXES];
	uint64_t inner[AXES];
	uint32_t node;
};

struct totals {
	struct profiler base;
	struct function_totals *functions;
	uint32_t function_count;
	struct open_call *open; /* the first is the root's */
	size_t depth;
	struct node *nodes;
	size_t node_count;
	size_t node_capacity;
	struct pair_map children;
};

static __attribute__((noinline)) uint32_t add_node(struct totals *totals, uint32_t parent,
						   uint32_t function)
{
	uint32_t node = (uint32_t)totals->node_count;
	if (parent == NODE_OVERFLOW || node == NODES_MAX || totals->depth >= VIEW_DEPTH_MAX ||
	    !ARRAY_RESERVE(totals->nodes, totals->node_capacity, (size_t)node + 1) ||
	    !pair_map_add(&totals->children, (struct pair){parent, function}, node))
		return NODE_OVERFLOW;
	totals->nodes[totals->node_count++] =
		(struct node){.parent = parent, .function = function, .guess = NODE_OVERFLOW};
	return node;
}

HOT struct function_totals *function_of(const struct totals *totals, const struct frame *frame)
{
	return &totals->functions[frame->function < totals->function_count ? frame->function : 0];
}

HOT void start_frame(struct totals *totals, const struct frame *frame)
{
	uint32_t parent = totals->open[totals->depth].node;
	uint32_t node = totals->nodes[parent].guess;
	if (totals->nodes[node].function != frame->function) {
		node = pair_map_get(&totals->children, (struct pair){parent, frame->function});
		node = node ? node : add_node(totals, parent, frame->function);
		totals->nodes[parent].guess = node;
	}
	const struct cost *now = &totals->base.watch.now;
	totals->open[++totals->depth] =
		(struct open_call){{now->instructions, now->time}, .node = node};
	function_of(totals, frame)->live++;
}

HOT void stop_frame(struct totals *totals, struct frame *frame)
{
	const struct cost *now = &totals->base.watch.now;
	struct open_call *call = &totals->open[totals->depth--];
	struct function_totals *function = function_of(totals, frame);
	uint64_t cost[AXES] = {now->instructions - call->start[BY_POSITION],
			       MAX(now->time, call->start[BY_TIME]) - call->start[BY_TIME]};
	bool is_outermost = --function->live == 0;
	for (int axis = 0; axis < AXES; axis++) {
		function->self[axis] += cost[axis] - MIN(call->inner[axis], cost[axis]);
		function->total[axis] += is_outermost ? cost[axis] : 0;
		totals->nodes[call->node].total[axis] += cost[axis];
		call[-1].inner[axis] += cost[axis];
	}
	if (frame->clock) {
		frame->clock += cost[BY_POSITION];
		frame->ticket += cost[BY_TIME];
	}
}

/* `last` is where it last ran, if that is known. */
HOT void count_call(struct totals *totals, struct frame *frame, struct extent last)
{
	struct function_totals *function = function_of(totals, frame);
	uint64_t cost[AXES] = {frame->clock - 1, frame->ticket};
	function->calls++;
	for (int axis = 0; axis < AXES; axis++) {
		int bar = 63 - __builtin_clzll(cost[axis] | 1);
		function->bars[axis][MIN(bar, BARS - 1)]++;
		if (__builtin_expect(cost[axis] >= function->slowest[axis].above, 0))
			function->slowest[axis] =
				(struct slowest){cost[axis] + 1, totals->base.watch.stream, last};
	}
	frame->clock = 0;
}

HOT void entered(void *context, struct frame *frame, uint64_t position)
{
	struct totals *totals = context;
	stopwatch_move(&totals->base.watch, position);
	frame->clock = 1;
	frame->ticket = 0;
	start_frame(totals, frame);
}

HOT void left(void *context, struct frame *frame, uint64_t position)
{
	struct totals *totals = context;
	const uint64_t *start = totals->open[totals->depth].start;
	stopwatch_move(&totals->base.watch, position);
	stop_frame(totals, frame);
	if (frame->clock)
		count_call(totals, frame,
			   (struct extent){start[BY_POSITION], position, start[BY_TIME],
					   totals->base.watch.now.time});
}

static void change(void *context, enum stack_change change, struct frame *frame, size_t depth,
		   uint64_t position)
{
	(void)depth;
	struct totals *totals = context;
	stopwatch_move_for(&totals->base.watch, change, frame->flags, frame->entered, position);
	if (change == STACK_ENTER && !(frame->flags & STACK_INFERRED))
		entered(context, frame, position);
	else if (change_starts_frame(change))
		start_frame(totals, frame);
	else if (change == STACK_SUSPEND)
		stop_frame(totals, frame);
	else
		left(context, frame, position);
}

/* It is placed as if it had run without a break. */
static void abandon(void *context, struct frame *frame)
{
	struct totals *totals = context;
	if (!frame->clock)
		return;
	uint64_t now = totals->base.watch.now.time;
	count_call(totals, frame,
		   (struct extent){frame->entered, frame->entered + frame->clock - 1,
				   now - MIN(frame->ticket, now), now});
}

static void take_turns(void *context, struct tracker *tracker, const struct scan *scan,
		       struct span turns)
{
	tracker_take_turns(tracker, scan, turns, entered, left, context);
}

static void put_axis(const struct function_totals *function, int axis, struct json_writer *json)
{
	const struct slowest *slowest = &function->slowest[axis];
	json_open_object(json, axis == BY_TIME ? "time" : "position");
	json_put_unsigned(json, "self", function->self[axis]);
	json_put_unsigned(json, "total", function->total[axis]);
	json_put_unsigned(json, "slowest", slowest->above ? slowest->above - 1 : 0);
	json_put_unsigned(json, "stream", slowest->stream);
	json_put_unsigned(json, "from", slowest->extent.from);
	json_put_unsigned(json, "to", slowest->extent.to);
	json_put_unsigned(json, "start", slowest->extent.start_time);
	json_put_unsigned(json, "end", slowest->extent.end_time);
	int end = BARS;
	while (end > 0 && !function->bars[axis][end - 1])
		end--;
	json_open_array(json, "bars");
	for (int i = 0; i < end; i++)
		json_put_unsigned(json, NULL, function->bars[axis][i]);
	json_close_array(json);
	json_close_object(json);
}

static void put_functions(const struct totals *totals, bool *has_run, struct json_writer *json)
{
	json_open_array(json, "functions");
	for (uint32_t id = 0; id < totals->function_count; id++) {
		const struct function_totals *function = &totals->functions[id];
		if (!function->calls && !function->total[BY_POSITION])
			continue;
		has_run[id] = true;
		json_open_object(json, NULL);
		json_put_unsigned(json, "id", id);
		json_put_unsigned(json, "calls", function->calls);
		for (int axis = 0; axis < AXES; axis++)
			put_axis(function, axis, json);
		json_close_object(json);
	}
	json_close_array(json);
}

/* A parent comes before its children, and is no smaller than they are. */
static void put_nodes(struct totals *totals, struct json_writer *json)
{
	struct node *nodes = totals->nodes;
	const uint64_t *whole = totals->open[0].inner;
	memcpy(nodes[NODE_ROOT].total, whole, sizeof(nodes->total));
	uint32_t count = 0;
	json_open_array(json, "nodes");
	for (struct node *node = nodes; node < nodes + totals->node_count; node++) {
		bool is_wide = node->total[BY_POSITION] > whole[BY_POSITION] / NODE_SHARE ||
			       node->total[BY_TIME] > whole[BY_TIME] / NODE_SHARE;
		if (node != nodes &&
		    (node == nodes + NODE_OVERFLOW || !is_wide || !nodes[node->parent].place))
			continue;
		node->place = ++count;
		json_open_array(json, NULL);
		json_put_unsigned(json, NULL, nodes[node->parent].place - 1);
		json_put_unsigned(json, NULL, node->function);
		json_put_unsigned(json, NULL, node->total[BY_POSITION]);
		json_put_unsigned(json, NULL, node->total[BY_TIME]);
		json_close_array(json);
	}
	json_close_array(json);
}

static struct trail_error *put_totals(struct view *view, const struct selection *ranges,
				      struct json_writer *json)
{
	/* Only as much of this is touched as the stack gets deep. */
	AUTO_FREE struct open_call *open = calloc(2 * STACK_DEPTH_MAX, sizeof(*open));
	AUTO_FREE struct function_totals *functions =
		calloc(view->function_count + 1, sizeof(*functions));
	struct totals totals = {
		.base.stacks = view->totals_stacks,
		.functions = functions,
		.function_count = view->function_count,
		.open = open,
		.nodes = calloc(2, sizeof(struct node)),
		.node_count = 2,
		.node_capacity = 2,
	};
	if (!open || !functions || !totals.nodes) {
		free(totals.nodes);
		return error_no_memory();
	}
	totals.nodes[NODE_ROOT].guess = totals.nodes[NODE_OVERFLOW].guess = NODE_OVERFLOW;
	struct pass_client client = {.observer = {.change = change, .abandon = abandon},
				     .take_turns = take_turns};
	struct trail_error *error = view_play(view, &totals.base, ranges, client);
	if (!error) {
		json_open_object(json, NULL);
		put_functions(&totals, view->has_run, json);
		put_nodes(&totals, json);
		json_put_bool(json, "overflowed", totals.nodes[NODE_OVERFLOW].total[BY_POSITION]);
		json_close_object(json);
	}
	free(totals.nodes);
	pair_map_release(&totals.children);
	return error;
}

struct trail_error *view_put_totals(struct view *view, const struct chart_request *part,
				    struct json_writer *json)
{
	if (!part) {
		AUTO_SELECTION struct selection all = {0};
		struct trail_error *error = view_select_all(view, &all);
		return error ? error : put_totals(view, &all, json);
	}
	if (part->track >= view->track_count)
		return error_new(TRAIL_ERROR_ARGUMENT, "there is no such track");
	struct selection_range range = view->tracks[part->track].range;
	range.from = MIN(MAX(range.from, part->from), range.to);
	range.to = MAX(MIN(range.to, part->to), range.from);
	return put_totals(view, &(struct selection){&range, 1}, json);
}
