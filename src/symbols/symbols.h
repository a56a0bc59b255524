/* Names and source lines for a trail's code, looked up by (module, offset in the module's file) as
 * in struct trail_block. For code with no module, pass 0 and the address.
 *
 * A module is read when it is first asked about, and its DWARF only when lines are. A file that is
 * not the one that was recorded is never used. Every function may be called from any thread, and
 * what it returns lives as long as the symbols. Names are untrusted bytes: escape them. */
#ifndef SYMBOLS_SYMBOLS_H
#define SYMBOLS_SYMBOLS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

struct trail;
struct symbols;

/* A module that stands for all those left out of the recording. It has one function. */
#define SYMBOLS_FILTERED (UINT32_MAX - 1)

enum symbol_flag {
	SYMBOL_PLT = 1,	      /* a stub that only jumps on: "puts@plt" */
	SYMBOL_UNNAMED = 2,   /* the name is made up: "libfoo.so+0x1230" */
	SYMBOL_UNBOUNDED = 4, /* its extent is unknown, so it may cover several real functions */
	SYMBOL_LABEL = 8,     /* an assembly label with no size: it extends to the next symbol */
};

struct symbol_function {
	/* Dense across the trail, in the order of first lookup. 0 is "[unknown]", which stands in
	 * when memory runs out. */
	uint32_t id;
	uint32_t module;
	uint64_t start; /* the entry's offset */
	uint64_t end;	/* of the main part: a `.cold` part lies outside */
	uint32_t flags;
	const char *name;	  /* demangled */
	const char *linkage_name; /* as in the file */
	uint32_t local_entry;	  /* how far past `start` it can also be entered, as on ppc64le */
};

/* One level of source code at an instruction. */
struct symbol_frame {
	const char *function;
	const char *file; /* NULL if unknown; equal paths are the same pointer */
	uint32_t line;	  /* 0 if unknown */
	bool inlined;
};

/* Told once of each module that can't be used. It must not call back into the symbols. */
typedef void symbols_warning_fn(const char *message);

/* Borrows the trail. `warn` may be NULL. */
struct trail_error *symbols_create(const struct trail *trail, symbols_warning_fn *warn,
				   struct symbols **out);

/* Accepts NULL. */
void symbols_destroy(struct symbols *symbols);

/* The function that holds the offset; never NULL. A `.cold` part gives its parent. A stretch that
 * nothing describes is one SYMBOL_UNBOUNDED function. Unless NULL, `*same_until` gets the first
 * later offset for which the answer may differ. A binary search, with no lock once warm. */
const struct symbol_function *symbols_function(struct symbols *symbols, uint32_t module,
					       uint64_t offset, uint64_t *same_until);

/* The same for an offset that was called. Where nothing describes the code, each such offset gets
 * a SYMBOL_UNBOUNDED function of its own, named after it. */
const struct symbol_function *symbols_called_function(struct symbols *symbols, uint32_t module,
						      uint64_t offset);

/* One more than the highest id so far. */
uint32_t symbols_function_count(struct symbols *symbols);
const struct symbol_function *symbols_function_by_id(struct symbols *symbols, uint32_t id);

/* Whether a user who typed `pattern` means this function: its name, its linkage name, another
 * symbol at its entry, a C++ name without its parameters, or a shell pattern for one of those. */
bool symbols_function_matches(struct symbols *symbols, const struct symbol_function *function,
			      const char *pattern);

/* The file's name without its folder, or "[anonymous]" for code from no file. */
const char *symbols_module_name(struct symbols *symbols, uint32_t module);

/* Whether its code came from no file. Offsets in such a module mean nothing to a user, and one
 * function's offset and address say nothing of another's. */
bool symbols_module_is_anonymous(struct symbols *symbols, uint32_t module);

/* The innermost source line. Returns false, and leaves the results alone, if there is none. */
bool symbols_line(struct symbols *symbols, uint32_t module, uint64_t offset, const char **file,
		  uint32_t *line);

/* The inlined functions at the offset, innermost first, and last the real one. Returns how many it
 * stored: at least 1. If `capacity` is too small, outer inlined frames are left out. */
size_t symbols_frames(struct symbols *symbols, uint32_t module, uint64_t offset,
		      struct symbol_frame *frames, size_t capacity);

#endif
