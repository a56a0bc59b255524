/* Where each thread is due to go on, after a stretch in the kernel or off the CPU that the trace
 * leaves out. If it does go on there, no instruction of its own is missing. */
#ifndef HARDWARE_RESUMPTION_H
#define HARDWARE_RESUMPTION_H

#include "hardware/track.h"

/* Zero it before use. */
struct resumptions {
	void *tree;
};

void resumptions_release(struct resumptions *resumptions);

struct resumption {
	uint64_t address; /* 0 if it stopped at an unknown place */
	const struct space *space;
	bool has_run;
};

/* The task's, which starts zeroed. NULL if out of memory. `stream` tells apart those with no id. */
struct resumption *resumption_of(struct resumptions *resumptions, const struct task *task,
				 uint32_t stream);

/* Some of its trace is missing, so it may go on anywhere. */
void resumption_forget(struct resumptions *resumptions, const struct task *task, uint32_t stream);

#endif
