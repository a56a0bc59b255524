#ifndef RUNTIME_CLOCK_H
#define RUNTIME_CLOCK_H

#include "engine/protocol.h"

/* `vdso` is the address of the kernel's, or 0. */
void clock_prepare(uint64_t vdso);

/* Stops using the vDSO if it, or its data, is about to go. */
void clock_note_unmapping(uint64_t start, uint64_t end);

/* CLOCK_MONOTONIC, in nanoseconds. */
uint64_t clock_now(void);

/* `not_work` is taken off the CPU time. */
struct record_clocks clock_read_all(uint64_t not_work);

#endif
