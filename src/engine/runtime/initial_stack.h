/* The stack that the kernel made for the runtime, turned into the one it would have made for the
 * program. */
#ifndef RUNTIME_INITIAL_STACK_H
#define RUNTIME_INITIAL_STACK_H

#include "engine/runtime/elf_image.h"

/* 0 if there is no such entry. */
uint64_t initial_stack_value(uint64_t *stack, uint64_t type);

/* Also tells the kernel where the program's heap and strings are. Returns the stack pointer. */
uint64_t *initial_stack_rebuild(uint64_t *stack, const struct elf_image *program,
				uint64_t interpreter_base, const char *name);

/* Pairs of a type and a value, up to a type of 0. */
const uint64_t *initial_stack_auxv(uint64_t *stack);

#endif
