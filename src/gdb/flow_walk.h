/* Moving a cursor as a debugger does: damage is one more gap, and never ends a session. */
#ifndef GDB_FLOW_WALK_H
#define GDB_FLOW_WALK_H

#include <backtrail/cursor.h>

#include "analysis/stack.h"
#include "trail/chunks.h"

struct flow_instruction {
	uint64_t index;
	struct stack_place place;
	const uint8_t *bytes;		 /* these two last until the cursor moves */
	const struct trail_block *block; /* NULL if the stream has no more instructions */
	uint8_t size;
};

struct trail_error *flow_walk_move(struct trail_cursor *cursor, bool backwards,
				   const struct trail_step **out);

/* The instruction at the position, or the next one if the file lost that. Makes `*cursor` if it is
 * NULL. */
struct trail_error *flow_walk_instruction(const struct trail *trail, struct trail_cursor **cursor,
					  struct trail_position at, struct flow_instruction *out);

/* Makes `*cursor` if it is NULL. */
struct trail_error *flow_walk_seek(const struct trail *trail, struct trail_cursor **cursor,
				   struct trail_position at, enum trail_side side);

/* Of the run's first `count` instructions. */
static inline uint64_t flow_run_size(const struct trail_step *run, uint32_t count)
{
	uint64_t size = 0;
	for (uint32_t i = 0; i < count; i++)
		size += run->block->lengths[run->first + i];
	return size;
}

/* The run's instruction that comes after `skipped` others. */
struct flow_instruction flow_run_instruction(const struct trail_step *run, uint32_t skipped);

static inline uint64_t flow_chunk_limit(const struct flow_chunk *chunk)
{
	return chunk->first.index + chunk->instructions;
}

/* How many of the chunks start at or before the position. */
size_t flow_chunks_through(const struct flow_chunk *chunks, size_t count, uint64_t index);

/* Points `*code`, which may be NULL, at the space, and lets go of the blocks that it gave out. */
struct trail_error *flow_enter_space(const struct trail *trail, struct space_code **code,
				     uint32_t space);

/* Whether it is a signal whose source saw where it struck, which it can't for SIGKILL. */
bool flow_is_placed_signal(const struct trail_event *event);

/* Why instructions are missing at a gap. */
const char *flow_gap_text(const struct trail_event *gap);

#endif
