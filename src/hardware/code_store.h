/* The blocks of a trail that is being built, decoded once for all threads.
 *
 * A block is known by its address and its place in a binary, not by its process. So all processes
 * share the trail's one space, with it the code of the kernel and of a forked parent, and a context
 * switch does not end a flow chunk. */
#ifndef HARDWARE_CODE_STORE_H
#define HARDWARE_CODE_STORE_H

#include "hardware/space.h"

struct code_store;

/* It never changes, and lives as long as the store. It goes on past conditional branches. */
struct code_block {
	struct trail_block facts;
	const uint8_t *endings; /* an enum trail_ending for each instruction */
	uint32_t number;
	struct binary *binary;
	struct code_block *next; /* in its bucket */
	struct code_block *twin;
};

/* One thread's way into the store: an address space at a time. */
struct code_view {
	struct space *space;
	struct space_epoch epoch;
	struct space_mapping latest; /* that a block was found in */
};

struct code_view code_view_at(struct space *space, uint64_t time);

struct trail_error *code_store_create(struct trail_writer *writer, struct code_store **out);
void code_store_destroy(struct code_store *store);

/* Gives NULL if there is no instruction at hand there. */
struct trail_error *code_store_find(struct code_store *store, struct code_view *view,
				    enum trail_isa isa, uint64_t address,
				    const struct code_block **out);

/* The same instructions, for when the last has a condition that fails: see isa/classify.h. */
struct trail_error *code_store_twin(struct code_store *store, const struct code_block *block,
				    const struct code_block **out);

/* Writes the blocks that are new, and gives the number of the trail's space. */
struct trail_error *code_store_write(struct code_store *store, uint32_t *space);

#define CODE_EXCUSE_BYTES 256

/* Says why code_store_find() gave nothing. */
void code_view_excuse(const struct code_view *view, uint64_t address, char text[CODE_EXCUSE_BYTES]);

#endif
