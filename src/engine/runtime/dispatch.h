#ifndef RUNTIME_DISPATCH_H
#define RUNTIME_DISPATCH_H

#include "engine/runtime/thread.h"

/* Deals with whatever made the thread leave translated code, then resumes it. */
NORETURN void dispatch(struct thread *thread);

/* Whether the processor can hold this in its instruction pointer. */
static inline bool is_canonical(uint64_t address)
{
	return (int64_t)(address << 16) >> 16 == (int64_t)address;
}

#endif
