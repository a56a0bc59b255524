/* The frames in an experiment's buffer, and reading them back. Each is a header and then blocks,
 * all in the host's byte order and padded to 8 bytes. */
#ifndef AGENT_FRAMES_H
#define AGENT_FRAMES_H

#include "agent/collect.h"

enum {
	AGENT_BLOCK_MAX = 0xffff, /* of memory, as in a tfile; longer ranges are split */
	AGENT_FRAME_MAX = 1 << 30,
};

struct agent_frame {
	uint32_t size;	     /* with this header */
	uint16_t tracepoint; /* GDB's number */
	uint16_t is_step;
	struct agent_place place;
};

enum agent_block_kind {
	AGENT_BLOCK_REGISTERS = 'R',
	AGENT_BLOCK_MEMORY = 'M',
	AGENT_BLOCK_VARIABLE = 'V',
};

struct agent_block {
	uint32_t kind;
	uint32_t size; /* of the data that follows, without padding */
	uint64_t key;  /* the memory's address, the variable's number, or see agent/changes.h */
};

static inline uint64_t agent_padded(uint64_t size)
{
	return (size + 7) & ~(uint64_t)7;
}

/* Bytes that no reader has checked yet. */
struct agent_bytes {
	const uint8_t *start;
	uint64_t size;
};

/* Gives the frames, oldest first, as two runs. `size` is the experiment's, as the caller knows it.
 * Fails if the experiment is damaged. */
bool agent_frame_runs(const struct agent_experiment *experiment, size_t size,
		      struct agent_bytes runs[2]);

/* These take one item off the front. They fail at the end, and at damage, which leaves bytes. */
bool agent_take_frame(struct agent_bytes *run, struct agent_frame *frame,
		      struct agent_bytes *blocks);
bool agent_take_block(struct agent_bytes *blocks, struct agent_block *block, const uint8_t **data);

/* Checks its blocks too, and gives all of it, with the header. */
bool agent_take_sound_frame(struct agent_bytes *run, struct agent_frame *header,
			    struct agent_bytes *frame);

#endif
