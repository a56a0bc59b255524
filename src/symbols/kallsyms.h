/* A kernel's symbols, as /proc/kallsyms or System.map lists them. */
#ifndef SYMBOLS_KALLSYMS_H
#define SYMBOLS_KALLSYMS_H

#include "base/error.h"
#include "trail/code_names.h"

#define KALLSYMS_BYTES_MAX (256u << 20)

struct kallsyms_symbol {
	uint64_t address;
	uint64_t size; /* up to the next higher address; 0 for the last */
	const char *name;
	bool is_code;
	bool is_global;
	bool is_in_module; /* a loadable one */
};

struct kallsyms {
	struct kallsyms_symbol *symbols; /* by address; of equal ones, the best name is last */
	size_t count;
	char *text;
};

/* Both pass over lines that they can't read, and fail if no address is left that is not 0. */
struct trail_error *kallsyms_read(const char *path, struct kallsyms *out);
struct trail_error *kallsyms_parse(const char *text, size_t size, struct kallsyms *out);

/* Accepts a zeroed one. */
void kallsyms_release(struct kallsyms *kallsyms);

/* These may give NULL. The first gives only code. */
const struct kallsyms_symbol *kallsyms_function_at(const struct kallsyms *kallsyms,
						   uint64_t address);
const struct kallsyms_symbol *kallsyms_named(const struct kallsyms *kallsyms, const char *name);

#endif
