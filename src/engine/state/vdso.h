/* The vDSO reads memory that the kernel keeps changing. So under `--state` the guest runs, in place
 * of each of its functions, a stub that makes the system call. */
#ifndef STATE_VDSO_H
#define STATE_VDSO_H

#include "engine/runtime/thread.h"

/* Lays the stubs over a copy of the code at `address`. */
void vdso_patch(uint64_t address, uint8_t *bytes, size_t size);

/* Whether a system call at `pc` is a stub's, which the guest's seccomp filter must not see. */
bool vdso_has_call_at(uint64_t pc);

/* A thread can't go on natively from the middle of a stub, so this takes it to the caller. */
void vdso_finish_stub(struct context *context);

#endif
