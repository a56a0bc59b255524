/* Gives the anonymous code of one address space the names in its perf map.
 *
 * Blocks and the map's text must be given in the order in which they came to be. A line names the
 * blocks that follow it, until another line takes any of its addresses. It also names earlier
 * blocks that no line covered, since some compilers write the map only when they exit.
 *
 * Each block gets an offset that no other function's blocks share, even at the same address, so
 * readers need only a table from offsets to names. Names of code that never ran are left out. When
 * memory runs out or a limit is reached, code goes unnamed. Not thread-safe. */
#ifndef RECORD_JIT_NAMES_H
#define RECORD_JIT_NAMES_H

#include "trail/code_names.h"

/* Ends the name from a late line where different code is seen to have run before. */
#define JIT_NAME_DOUBT " [or earlier code there]"

struct jit_names;

/* NULL if memory ran out. */
struct jit_names *jit_names_create(void);

/* Accepts NULL. */
void jit_names_destroy(struct jit_names *names);

/* Any bytes, cut anywhere. */
void jit_names_add_text(struct jit_names *names, const char *text, size_t size);

/* Returns the block's offset in the space's anonymous module. */
uint64_t jit_names_place(struct jit_names *names, uint64_t address, const uint8_t *bytes,
			 size_t size);

/* The names that were given since the last call. They are valid until the next call of any kind. */
const struct code_name *jit_names_take(struct jit_names *names, size_t *count);

#endif
