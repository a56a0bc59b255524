/* The page at a fixed address through which old static programs ask for the time. Nothing in it can
 * be run or read: the kernel emulates each call when it faults. */
#ifndef RUNTIME_VSYSCALL_H
#define RUNTIME_VSYSCALL_H

#include <stddef.h>
#include <stdint.h>

/* Writes instructions that do what the kernel would at `pc`, and returns their size: 0 if `pc` is
 * not theirs, or the kernel has no such page. Needs the lock. */
size_t vsyscall_code(uint64_t pc, uint8_t *out);

#endif
