#include "agent/frames.h"

bool agent_frame_runs(const struct agent_experiment *experiment, size_t size,
		      struct agent_bytes runs[2])
{
	if (size < sizeof *experiment)
		return false;
	uint64_t room = size - sizeof *experiment;
	uint64_t first = __atomic_load_n(&experiment->ring.first, __ATOMIC_RELAXED);
	uint64_t next = __atomic_load_n(&experiment->ring.next, __ATOMIC_RELAXED);
	uint64_t wrap = __atomic_load_n(&experiment->ring.wrap, __ATOMIC_RELAXED);
	uint64_t end = wrap ? wrap : next;
	if (end > room || first > end || (wrap && next > first))
		return false;
	runs[0] = (struct agent_bytes){experiment->buffer + first, end - first};
	runs[1] = (struct agent_bytes){experiment->buffer, wrap ? next : 0};
	return true;
}

static void skip(struct agent_bytes *bytes, uint64_t size)
{
	bytes->start += size;
	bytes->size -= size;
}

bool agent_take_frame(struct agent_bytes *run, struct agent_frame *frame,
		      struct agent_bytes *blocks)
{
	if (run->size < sizeof *frame)
		return false;
	__builtin_memcpy(frame, run->start, sizeof *frame);
	if (frame->size < sizeof *frame || frame->size > run->size)
		return false;
	*blocks = (struct agent_bytes){run->start + sizeof *frame, frame->size - sizeof *frame};
	skip(run, frame->size);
	return true;
}

static bool is_sound(const struct agent_block *block)
{
	switch (block->kind) {
	case AGENT_BLOCK_REGISTERS:
		return true;
	case AGENT_BLOCK_MEMORY:
		return block->size <= AGENT_BLOCK_MAX;
	case AGENT_BLOCK_VARIABLE:
		return block->size == sizeof(uint64_t);
	default:
		return false;
	}
}

bool agent_take_block(struct agent_bytes *blocks, struct agent_block *block, const uint8_t **data)
{
	if (blocks->size < sizeof *block)
		return false;
	__builtin_memcpy(block, blocks->start, sizeof *block);
	uint64_t size = sizeof *block + agent_padded(block->size);
	if (size > blocks->size || !is_sound(block))
		return false;
	*data = blocks->start + sizeof *block;
	skip(blocks, size);
	return true;
}

bool agent_take_sound_frame(struct agent_bytes *run, struct agent_frame *header,
			    struct agent_bytes *frame)
{
	struct agent_bytes rest = *run, blocks;
	struct agent_block block;
	const uint8_t *data;
	if (!agent_take_frame(&rest, header, &blocks) || !header->tracepoint)
		return false;
	for (unsigned register_blocks = 0; blocks.size;) {
		if (!agent_take_block(&blocks, &block, &data))
			return false;
		/* Readers widen them, so many would be a way to exhaust memory. */
		if (block.kind == AGENT_BLOCK_REGISTERS && register_blocks++)
			return false;
	}
	*frame = (struct agent_bytes){run->start, header->size};
	*run = rest;
	return true;
}
