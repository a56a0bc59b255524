/* A module's DWARF. Opening it decompresses it. libdw is not thread-safe, so callers take turns. */
#ifndef SYMBOLS_SOURCE_H
#define SYMBOLS_SOURCE_H

#include <elfutils/libdw.h>

#include "symbols/image.h"

struct source;

/* A function's body, or a call inlined into one. Its strings live as long as the source. */
struct source_scope {
	const char *name;   /* may be mangled; NULL if unknown */
	const char *file;   /* as DWARF has it; NULL if unknown */
	const char *folder; /* what a relative `file` starts from; may be NULL */
	uint32_t line;
};

/* Deeper inlining is left out. */
#define SOURCE_SCOPES_MAX 128

/* Gives NULL, and no error, if the image has no DWARF. */
struct trail_error *source_open(const struct image *image, struct source **out);

/* Accepts NULL. */
void source_close(struct source *source);

Dwarf *source_dwarf(const struct source *source);

/* What dwz factored out of its debug file; may be NULL. */
Elf *source_shared_file(const struct source *source);

/* Sets all of `*out` but the name. Addresses are as linked. */
bool source_line(struct source *source, uint64_t address, struct source_scope *out);

/* The function that starts at the address. Asking again is quick. */
bool source_function(struct source *source, uint64_t address, Dwarf_Die *out);

/* Whether the unit describes any type or prototype, which one from -g1 does not. */
bool source_has_types(struct source *source, Dwarf_Die *unit);

/* Innermost first, each with the place that it stands at. The last is the real function, and has
 * no name. Returns how many: at least 1. */
size_t source_scopes(struct source *source, uint64_t address,
		     struct source_scope scopes[SOURCE_SCOPES_MAX]);

#endif
