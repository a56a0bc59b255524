/* A module as the linker left it, for tools that read the same file. */
#ifndef SYMBOLS_LINKED_H
#define SYMBOLS_LINKED_H

#include "symbols/symbols.h"

/* How far the offset lies from the module's first page in memory. Without the file, the offset. */
uint64_t linked_distance(struct symbols *symbols, uint32_t module, uint64_t offset);

/* The same for the end of its last segment; 0 without the file. */
uint64_t linked_extent(struct symbols *symbols, uint32_t module);

/* An entry of the symbol table. A `.cold` part is one of its own. */
struct linked_function {
	uint64_t start; /* offsets in the file */
	uint64_t end;
	const char *name; /* it lives as long as the symbols */
	/* 0 if it is global. Local symbols of one name are numbered from 1, by address. */
	uint32_t local_number;
};

/* By start, with one for each; none for a stripped file. The caller frees them. */
struct trail_error *linked_functions(struct symbols *symbols, uint32_t module,
				     struct linked_function **out, size_t *count);

#endif
