/* The parts of a global variable, by its type in DWARF. */
#ifndef SYMBOLS_MEMBERS_H
#define SYMBOLS_MEMBERS_H

#include "symbols/variables.h"

struct member_walk {
	uint64_t address; /* in: the variable's; out: the part's */
	uint64_t size;	  /* out; 0 if unknown */
	/* It must not call into the symbols. */
	struct trail_error *(*read_pointer)(void *context, uint64_t address, uint64_t *out);
	void *context;
};

/* `path` is a series of `.name`, `->name` and `[N]`. A bit field gives the bytes that hold it.
 * Fails with TRAIL_ERROR_ARGUMENT. */
struct trail_error *member_find(struct symbols *symbols, const struct variable *variable,
				const char *path, struct member_walk *walk);

#endif
