/* A thread, as GDB's bytecode sees it. */
#ifndef POINTS_INSPECTION_H
#define POINTS_INSPECTION_H

#include "agent/machine.h"
#include "engine/runtime/thread.h"

struct inspection {
	struct agent_machine machine;
	const struct context *context;
	uint64_t components; /* of the vector registers that are in use */
};

/* For conditions alone, `collects` may be false. */
void inspection_start(const struct thread *thread, bool collects, struct inspection *out);

/* In the order of enum state_register. */
void inspection_read_general(const struct context *context, uint64_t *out);

#endif
