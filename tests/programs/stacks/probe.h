/* Lets a program say what its stack really is, for tests/analysis/print_stacks.c to be held to. */
#ifndef PROGRAMS_STACKS_PROBE_H
#define PROGRAMS_STACKS_PROBE_H

/* Keeps a function whole, under its own name, and called as it is written. */
#ifdef __clang__
#define FUNCTION __attribute__((noinline))
#else
#define FUNCTION __attribute__((noipa))
#endif

/* After a call, this keeps it from becoming a jump. */
#define STAY() __asm__ volatile("" ::: "memory")

#ifdef __cplusplus
extern "C" {
#endif

/* Prints a line: the thread's id, and each return address that backtrace() finds. */
void probe(void);

#ifdef __cplusplus
}
#endif

#define PROBE() (probe(), ({ STAY(); }))

#endif
