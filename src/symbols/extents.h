/* Everything that a module's files say about where functions lie. Extents may repeat and overlap;
 * layout.c settles that. */
#ifndef SYMBOLS_EXTENTS_H
#define SYMBOLS_EXTENTS_H

#include "symbols/image.h"

/* From the most trusted to the least. */
enum extent_kind {
	EXTENT_PLT,
	EXTENT_SYMBOL,
	EXTENT_RECORDED, /* named in the trail, by any text */
	EXTENT_LABEL,	 /* a symbol with no size; `end` is its section's */
	EXTENT_UNWIND,	 /* from .eh_frame, so it has no name */
};

struct extent {
	uint64_t start; /* offsets in the file */
	uint64_t end;
	const char *name; /* a symbol's may end in "@VERSION" */
	uint32_t unit;	  /* a local symbol's source file, from 1; 0 for others */
	uint8_t kind;
	uint8_t binding;  /* STB_* */
	bool old_version; /* kept only for programs linked long ago */
	bool resolver;	  /* an ifunc */
};

struct extents {
	const struct image *image;
	struct extent *items;
	size_t count;
	size_t capacity;
	bool out_of_memory;
};

/* Fills in `start` and `end`. Drops an extent that is empty or not in the file. */
void extents_add(struct extents *extents, uint64_t address, uint64_t size, struct extent extent);

void extents_add_symbols(struct extents *extents);
void extents_add_unwind_ranges(struct extents *extents);

/* After the symbols, which name the targets of ifunc stubs. */
void extents_add_plt(struct extents *extents);

/* By start, and then with the best name first. */
int extent_compare(const void *left, const void *right);

#endif
