/* A thread, as GDB's bytecode sees it. */
#ifndef POINTS_INSPECTION_H
#define POINTS_INSPECTION_H

#include "agent/machine.h"
#include "engine/gdb_registers.h"
#include "engine/runtime/thread.h"

struct inspection {
	struct agent_machine machine;
	const struct context *context;
	size_t piece_count;
	struct collected_registers registers;
	struct collected_piece pieces[XSAVE_BYTES / COLLECTED_PIECE_BYTES];
};

void inspection_start(const struct thread *thread, struct inspection *out);

/* In the order of enum state_register. */
void inspection_read_general(const struct context *context, uint64_t *out);

#endif
