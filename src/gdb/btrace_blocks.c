#include "gdb/btrace_blocks.h"

#include <inttypes.h>

#include "gdb/flow_walk.h"

/* Instructions that ran one after another in memory. `end` is the last one's address. */
struct block {
	uint64_t begin;
	uint64_t end;
};

struct writer {
	struct rsp_buffer *out;
	struct block open;
	size_t count; /* with the open one */
	bool follows_gap;
};

static void put_block(struct rsp_buffer *out, struct block block)
{
	rsp_printf(out, "<block begin=\"0x%" PRIx64 "\" end=\"0x%" PRIx64 "\"/>\n", block.begin,
		   block.end);
}

/* Returns false if it would need one block too many. */
static bool add_earlier(struct writer *writer, struct block block, uint64_t next, size_t most)
{
	if (next == writer->open.begin && !writer->follows_gap) {
		writer->open.begin = block.begin;
		return true;
	}
	if (writer->count >= most)
		return false;
	put_block(writer->out, writer->open);
	/* GDB makes a gap of a block that ends before it begins. */
	if (writer->follows_gap)
		put_block(writer->out, (struct block){block.end + 1, block.end});
	*writer = (struct writer){writer->out, block, writer->count + 1, false};
	return true;
}

static struct trail_error *add_runs(const struct trail *trail, const struct btrace_window *window,
				    struct writer *writer, bool *fits)
{
	struct selection_range range = window->range;
	struct trail_cursor *cursor = NULL;
	struct trail_error *err =
		flow_walk_seek(trail, &cursor, (struct trail_position){range.stream, range.to},
			       TRAIL_AFTER_EVENTS);
	const struct trail_step *step = NULL;
	while (!err && *fits && trail_cursor_position(cursor).index > range.from &&
	       !(err = flow_walk_move(cursor, true, &step)) && step->kind != TRAIL_STEP_END) {
		writer->follows_gap |= step->kind == TRAIL_STEP_GAP;
		/* GDB would decode what came before in the new program's memory. */
		if (step->kind == TRAIL_STEP_EVENT && step->event->kind == TRAIL_EVENT_EXEC)
			*fits = false;
		if (step->kind != TRAIL_STEP_RUN)
			continue;
		uint64_t index = step->position.index;
		uint32_t skipped = index < range.from ? (uint32_t)(range.from - index) : 0;
		struct block block = {step->address + flow_run_size(step, skipped),
				      step->address + flow_run_size(step, step->count - 1)};
		*fits = add_earlier(writer, block, step->address + flow_run_size(step, step->count),
				    window->blocks_max);
	}
	trail_cursor_destroy(cursor);
	return err;
}

struct trail_error *btrace_write(const struct trail *trail, const struct btrace_window *window,
				 struct rsp_buffer *out)
{
	rsp_put(out, "<btrace version=\"1.0\">\n");
	struct writer writer = {out, {window->pc, window->pc}, 1, false};
	bool fits = true;
	struct trail_error *err = window->range.from < window->range.to
					  ? add_runs(trail, window, &writer, &fits)
					  : NULL;
	if (err)
		return err;
	if (window->is_delta && (!fits || writer.open.begin != window->earlier_pc))
		return error_new(TRAIL_ERROR_RANGE, "the new trace does not join the old");
	if (window->is_delta)
		writer.open.begin = 0;
	put_block(out, writer.open);
	rsp_put(out, "</btrace>\n");
	return NULL;
}
