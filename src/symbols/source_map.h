/* All that a module's DWARF says of where its code came from, whether or not it ran. */
#ifndef SYMBOLS_SOURCE_MAP_H
#define SYMBOLS_SOURCE_MAP_H

#include "symbols/symbols.h"

#define SOURCE_MAP_NONE UINT32_MAX

/* One copy of a function's code: on its own, or inlined into `parent`, which comes before it. */
struct source_body {
	const char *name; /* the linkage name, if DWARF or the symbols have one */
	const char *file; /* where it is declared; NULL if unknown */
	uint32_t line;
	uint32_t parent;
	uint32_t call_line;
	uint32_t call_discriminator;
	uint64_t entry; /* an offset in the module's file */
	bool is_from_llvm;
	bool is_implicit; /* a constructor, destructor or assignment that the compiler made up */
};

/* Code of one line. It is empty for a statement that shares its first instruction with the next. */
struct source_row {
	uint64_t start; /* offsets, too */
	uint64_t end;
	const char *file;
	uint32_t line;
	uint32_t discriminator;
	uint32_t body; /* the innermost */
};

/* Paths are whole and have no "." or ".." in them, and equal ones are the same pointer. */
struct source_map {
	struct source_body *bodies;
	size_t body_count;
	struct source_row *rows; /* by body, file, line, discriminator and start */
	size_t row_count;
	void *texts; /* private */
};

/* Without DWARF, the map is empty. Release `out`, which starts zeroed, even after a failure. */
struct trail_error *source_map_make(struct symbols *symbols, uint32_t module,
				    struct source_map *out);
void source_map_release(struct source_map *map);

#define AUTO_SOURCE_MAP __attribute__((cleanup(source_map_release)))

#endif
