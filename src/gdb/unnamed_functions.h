/* The functions that ran in stripped files, whose bounds come from unwinding tables. */
#ifndef GDB_UNNAMED_FUNCTIONS_H
#define GDB_UNNAMED_FUNCTIONS_H

#include <backtrail/trail.h>

#include "base/json.h"
#include "symbols/symbols.h"

/* Zero it before first use, and free `isas`. */
struct unnamed_functions {
	uint8_t *isas; /* by a function's id; 0 unless it is one of them */
	size_t capacity;
};

/* Notes the function that the block starts in. Returns false if memory ran out. */
bool unnamed_functions_add(struct unnamed_functions *functions, struct symbols *symbols,
			   const struct trail_block *block);

/* Each as an object, with its file's path and the address that it was linked at. */
void unnamed_functions_put(const struct unnamed_functions *functions, const struct trail *trail,
			   struct symbols *symbols, struct json_writer *json);

#endif
