#include "gdb/flow_walk.h"

#include "analysis/stack_pieces.h"
#include "trail/search.h"

struct trail_error *flow_walk_move(struct trail_cursor *cursor, bool backwards,
				   const struct trail_step **out)
{
	struct trail_error *err = (backwards ? trail_cursor_prev : trail_cursor_next)(cursor, out);
	const struct trail_step *gap = err ? trail_cursor_skip(cursor) : NULL;
	if (!gap)
		return err;
	trail_error_destroy(err);
	*out = gap;
	return NULL;
}

struct trail_error *flow_walk_seek(const struct trail *trail, struct trail_cursor **cursor,
				   struct trail_position at, enum trail_side side)
{
	struct trail_error *err = *cursor ? NULL : trail_cursor_create(trail, at, cursor);
	return err ? err : trail_cursor_seek(*cursor, at, side);
}

struct flow_instruction flow_run_instruction(const struct trail_step *run, uint32_t skipped)
{
	const struct trail_block *block = run->block;
	uint64_t inside = run->address - block->address + flow_run_size(run, skipped);
	return (struct flow_instruction){
		.index = run->position.index + skipped,
		.place = {block->address + inside, block_offset(block) + inside, block->module},
		.bytes = block->bytes + inside,
		.block = block,
		.size = block->lengths[run->first + skipped],
	};
}

struct trail_error *flow_walk_instruction(const struct trail *trail, struct trail_cursor **cursor,
					  struct trail_position at, struct flow_instruction *out)
{
	struct trail_error *err = flow_walk_seek(trail, cursor, at, TRAIL_AFTER_EVENTS);
	const struct trail_step *step = NULL;
	while (!err && !(err = flow_walk_move(*cursor, false, &step))) {
		if (step->kind == TRAIL_STEP_RUN || step->kind == TRAIL_STEP_END) {
			*out = step->kind == TRAIL_STEP_RUN
				       ? flow_run_instruction(step, 0)
				       : (struct flow_instruction){.index = step->position.index};
			break;
		}
	}
	return err;
}

size_t flow_chunks_through(const struct flow_chunk *chunks, size_t count, uint64_t index)
{
	return COUNT_LEADING(count, chunks[i].first.index <= index);
}

struct trail_error *flow_enter_space(const struct trail *trail, struct space_code **code,
				     uint32_t space)
{
	if (*code && space_code_space(*code) == space) {
		space_code_unpin(*code);
		return NULL;
	}
	space_code_close(*code);
	*code = NULL;
	return space_code_open(trail, space, code);
}

bool flow_is_placed_signal(const struct trail_event *event)
{
	return event && event->kind == TRAIL_EVENT_SIGNAL &&
	       (event->signal.pc || event->signal.handler || event->signal.register_count ||
		event->signal.code > 0);
}

const char *flow_gap_text(const struct trail_event *gap)
{
	if (gap->text[0])
		return gap->text;
	switch (gap->gap.reason) {
	case TRAIL_GAP_FILTERED:
		return "instructions were left out";
	case TRAIL_GAP_CODE_MISSING:
		return "the code was not at hand";
	case TRAIL_GAP_UNTRACED:
		return "instructions could not be traced";
	default:
		return "instructions were lost";
	}
}
