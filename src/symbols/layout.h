/* A module's file, divided into functions with no overlap and no hole. */
#ifndef SYMBOLS_LAYOUT_H
#define SYMBOLS_LAYOUT_H

#include "symbols/extents.h"
#include "trail/code_names.h"

struct layout_function {
	uint64_t start;
	uint64_t end;
	const struct extent *aliases; /* those at `start`, best first; NULL if it has no name */
	uint32_t alias_count;
	uint32_t flags; /* enum symbol_flag */
};

/* It extends to the next piece. */
struct layout_piece {
	uint64_t start;
	size_t function;
};

struct layout {
	struct extent *extents;
	struct layout_function *functions;
	size_t function_count;
	struct layout_piece *pieces; /* the first starts at 0 */
	size_t piece_count;
};

/* Borrows names from the image. A zeroed image gives one function that covers everything. */
struct trail_error *layout_build(const struct image *image, struct layout *out);

/* The same for a module that no file describes. Borrows the names. */
struct trail_error *layout_build_from_names(const struct code_names *names, struct layout *out);

/* Accepts a zeroed layout. */
void layout_release(struct layout *layout);

/* The index of the piece that holds the offset. */
size_t layout_find(const struct layout *layout, uint64_t offset);

/* Makes the pieces of each `NAME.cold` belong to NAME. Returns false if memory ran out. */
bool layout_adopt_cold_parts(struct layout *layout);

#endif
