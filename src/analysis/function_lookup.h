/* The one function that a user means. */
#ifndef ANALYSIS_FUNCTION_LOOKUP_H
#define ANALYSIS_FUNCTION_LOOKUP_H

#include "analysis/code_counts.h"
#include "symbols/symbols.h"

/* `name` is as for symbols_function_matches(), or an address at which some of it ran. If it is
 * unknown, ambiguous or never ran, the error says so, and gives the near matches. */
struct trail_error *function_lookup(const struct trail *trail, struct symbols *symbols,
				    const char *name, const struct symbol_function **out);

/* The same among counted code. With no name, it is the function that holds the hottest instruction.
 */
struct trail_error *function_lookup_in(const struct trail *trail, struct symbols *symbols,
				       const struct code_counts *counts, const char *name,
				       const struct symbol_function **out);

#endif
