/* Writing one frame into an experiment's buffer, under its lock. */
#ifndef AGENT_RING_H
#define AGENT_RING_H

#include "agent/frames.h"

/* The frame being written. It starts at ring.next, which moves past it only when it is whole. */
struct agent_draft {
	struct agent_experiment *experiment;
	uint64_t size;
};

/* Makes room for `size` more bytes, without adding them to the draft. A circular buffer drops its
 * oldest frames for that, and may move the draft. */
enum agent_error agent_draft_reserve(struct agent_draft *draft, uint64_t size, uint8_t **room);

/* The draft must begin with room for the header. */
void agent_draft_commit(const struct agent_draft *draft, struct agent_frame header);

#endif
