/* A call's arguments and result, on x86-64. What can't be known for sure is VALUE_UNKNOWN. */
#ifndef SYMBOLS_CALL_VALUES_H
#define SYMBOLS_CALL_VALUES_H

#include <backtrail/replay.h>

#include "symbols/symbols.h"
#include "symbols/value.h"

struct call_state {
	const struct trail_registers *registers;
	struct value_memory memory;
};

/* `state` is that at the function's first instruction. Adds one VALUE_STRUCT of the arguments,
 * which is cut if the function takes more than it names; or nothing, without DWARF. */
void call_arguments(struct symbols *symbols, const struct symbol_function *function,
		    const struct call_state *state, struct values *out);

/* `state` is that at its return instruction. Adds nothing for void, and VALUE_RAW without DWARF. */
void call_result(struct symbols *symbols, const struct symbol_function *function,
		 const struct call_state *state, struct values *out);

#endif
