/* Zydis comes as a shared library, and the runtime has no dynamic loader. So it maps the library
 * itself, and defines the few functions that the translator calls as jumps into it. */
#ifndef RUNTIME_ZYDIS_LINK_H
#define RUNTIME_ZYDIS_LINK_H

#include <stdbool.h>
#include <stdint.h>

/* `has_fs_instructions` says whether the kernel allows wrfsbase. */
/* `below` is where it should end, or 0. */
bool zydis_load(const char *path, uint64_t below, bool has_fs_instructions);

/* Ordinary code uses vector registers and a stack canary at %fs, and both are the guest's. Calls
 * into Zydis go between these two, under the lock. */
void zydis_enter(void);
void zydis_leave(void);

#endif
