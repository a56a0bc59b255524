/* Registers stored as their changes from a baseline: those of the tracepoint's first frame, which
 * lie outside the buffer and so outlive it. Most of a hit's cost is touching new pages of the
 * buffer, and most registers are the same at every hit.
 *
 * Such a block's key is not 0. It holds the words that differ, and then a bit for every word. */
#ifndef AGENT_CHANGES_H
#define AGENT_CHANGES_H

#include "agent/frames.h"

enum {
	AGENT_CHANGES_BYTES_MAX = 4096,			     /* larger blocks stay whole */
	AGENT_CHANGES_GROWTH = AGENT_CHANGES_BYTES_MAX / 64, /* if every word differs */
};

/* In place, under the experiment's lock. The block may stay as it is. */
void agent_registers_shrink(struct agent_experiment *experiment, struct agent_span *baseline,
			    struct agent_block *block, uint64_t *words);

/* Leaves `*registers` alone if the key is 0, and otherwise points it into `room`. Fails if the
 * block is damaged. */
bool agent_registers_restore(const struct agent_experiment *experiment, uint64_t key,
			     struct agent_bytes *registers,
			     uint64_t room[AGENT_CHANGES_BYTES_MAX / 8]);

#endif
