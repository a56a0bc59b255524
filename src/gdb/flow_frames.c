#include "gdb/flow_frames.h"

struct row {
	uint64_t pc;
	uint64_t function;
	uint64_t entered;
	uint64_t marks;
};

static void store_row(uint8_t *to, struct row row)
{
	const uint64_t words[] = {row.pc, row.function, row.entered, row.marks};
	for (size_t i = 0; i < 4; i++)
		store_le(to + 8 * i, words[i], 8);
}

static void put_row(struct bytes_out *out, struct row row)
{
	uint8_t bytes[FRAME_ROW_SIZE];
	store_row(bytes, row);
	put_bytes(out, bytes, sizeof(bytes));
}

static bool starts_handler(const struct stack_node *node, uint64_t index)
{
	return node && node->frame.entered.index == index &&
	       (node->frame.flags & (STACK_SIGNAL | STACK_STUB)) == STACK_SIGNAL;
}

static bool is_whole(const struct flow_thread *thread, const struct stack_node *outermost)
{
	const struct trail_stream *stream = thread->stream;
	bool saw_start = stream->first == 1 && (stream->origin == TRAIL_ORIGIN_LAUNCH ||
						stream->origin == TRAIL_ORIGIN_THREAD ||
						stream->origin == TRAIL_ORIGIN_FORK);
	return outermost && outermost->frame.entered.index == thread->span.first &&
	       (saw_start || thread->span.first > stream->first);
}

/* A chain of tail calls is one frame to GDB, which waits at a frame's pc for its callee to end. */
static const struct stack_node *put_frames(struct bytes_out *out, const struct stack_node *node,
					   struct row row)
{
	const struct stack_node *base = NULL;
	for (; node; node = stack_node_caller(base)) {
		row.function = node->frame.function->id + 1;
		row.entered = node->frame.entered.index;
		row.marks |= node->frame.flags & STACK_INFERRED ? FRAME_MARK_INFERRED : 0;
		/* Frames in modules that were left out have no pc to show. */
		if (row.pc || out->size == FRAME_ROW_SIZE)
			put_row(out, row);

		for (base = node; (base->frame.flags & STACK_TAIL_CALLED) && base->behind;)
			base = stack_node_caller(base);
		row = base->frame.flags & STACK_SIGNAL
			      ? (struct row){base->frame.call_site.address,
					     .marks = FRAME_MARK_INTERRUPTED}
			      : (struct row){.pc = base->frame.return_address};
	}
	return base;
}

struct trail_error *flow_frames_write(struct stack_windows *windows,
				      const struct frame_origin *origin, struct bytes_out *out)
{
	const struct flow_thread *thread = origin->thread;
	struct trail_position at = {thread->stream->id, thread->place.index};
	const struct stack_node *node = NULL;
	struct trail_error *err = NULL;
	struct stack_node returner = {0};
	if (origin->latest_return &&
	    !(err = stack_windows_at(windows, (struct trail_position){at.stream, at.index - 1},
				     &node)) &&
	    node)
		returner = *node;
	if (err || (err = stack_windows_at(windows, at, &node)))
		return err;
	while (thread->place.at_signal && starts_handler(node, at.index))
		node = stack_node_caller(node);

	out->size = 0;
	put_row(out, (struct row){0});
	struct row innermost = {.pc = origin->pc};
	/* The tracker keeps a function that returned to an address that no call pushed. */
	bool strayed = node && node->depth == returner.depth &&
		       node->frame.entered.index == returner.frame.entered.index;
	if (strayed || !node)
		put_row(out, (struct row){origin->pc, .entered = at.index});
	if (strayed)
		innermost = (struct row){origin->latest_return, .marks = FRAME_MARK_INTERRUPTED};
	const struct stack_node *outermost = put_frames(out, node, innermost);
	if (out->failed)
		return error_no_memory();
	store_row(out->data, (struct row){FRAME_TABLE_MAGIC, out->size / FRAME_ROW_SIZE - 1,
					  .entered = !is_whole(thread, outermost)});
	return NULL;
}
