#ifndef RUNTIME_CLOCK_H
#define RUNTIME_CLOCK_H

#include <stdint.h>

/* `vdso` is the address of the kernel's, or 0. */
void clock_prepare(uint64_t vdso);

/* CLOCK_MONOTONIC, in nanoseconds. */
uint64_t clock_now(void);

#endif
