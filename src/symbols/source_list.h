/* The source files of a trail's code. */
#ifndef SYMBOLS_SOURCE_LIST_H
#define SYMBOLS_SOURCE_LIST_H

#include "symbols/symbols.h"

struct source_use {
	uint32_t module;
	const char *path; /* it lives as long as the symbols */
};

/* Zero it before first use. */
struct source_list {
	struct source_use *items;
	size_t count;
	size_t capacity;
	void *seen; /* private */
};

/* Adds those of a space's blocks from number `first` on, each once. */
struct trail_error *source_list_add_space(struct source_list *list, struct symbols *symbols,
					  uint32_t space, uint32_t first);

/* Adds those of every space, and sorts the list. */
struct trail_error *source_list_add_trail(struct source_list *list, const struct trail *trail,
					  struct symbols *symbols);

/* By module, then path. */
void source_list_sort(struct source_list *list);

void source_list_release(struct source_list *list);

#endif
