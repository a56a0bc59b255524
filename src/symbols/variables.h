/* Global and static variables, from the symbol tables of the modules that a process has loaded. */
#ifndef SYMBOLS_VARIABLES_H
#define SYMBOLS_VARIABLES_H

#include <backtrail/trail.h>

#include "symbols/symbols.h"

struct variable {
	const char *symbol; /* as in the file; it lives as long as the symbols */
	uint32_t module;
	uint64_t linked; /* the symbol's value */
	uint64_t size;
	/* In the process. For a thread-local one, add the thread's fs_base and, unless `tls_slot`
	 * is 0, the 64 bits that the process holds at that address. */
	uint64_t address;
	bool is_thread_local;
	uint64_t tls_slot;
};

/* `name` is `NAME`, `SOURCE.c:NAME` or `MODULE:NAME`. A C++ name may lack its leading scopes, and a
 * function's static is found by its own name. The first module that has it wins, as in linking.
 *
 * Fails with TRAIL_ERROR_ARGUMENT, giving near names or the choices, if there is none or several.
 */
struct trail_error *variable_find(struct symbols *symbols, struct trail_position at,
				  const char *name, struct variable *out);

/* The variable that holds the address, if any: otherwise `out->symbol` is NULL. */
struct trail_error *variable_at(struct symbols *symbols, struct trail_position at, uint64_t address,
				struct variable *out);

#endif
