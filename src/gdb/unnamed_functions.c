#include "gdb/unnamed_functions.h"

#include <string.h>

#include "base/array.h"
#include "symbols/module_shape.h"

bool unnamed_functions_add(struct unnamed_functions *functions, struct symbols *symbols,
			   const struct trail_block *block)
{
	const struct symbol_function *function =
		symbols_function(symbols, block->module, block->module_offset, NULL);
	if (function->flags != SYMBOL_UNNAMED)
		return true;
	size_t old = functions->capacity;
	if (!ARRAY_RESERVE(functions->isas, functions->capacity, (size_t)function->id + 1))
		return false;
	memset(functions->isas + old, 0, functions->capacity - old);
	functions->isas[function->id] = block->isa;
	return true;
}

void unnamed_functions_put(const struct unnamed_functions *functions, const struct trail *trail,
			   struct symbols *symbols, struct json_writer *json)
{
	for (uint32_t id = 0; id < functions->capacity; id++) {
		const struct symbol_function *function =
			functions->isas[id] ? symbols_function_by_id(symbols, id) : NULL;
		uint64_t address = 0;
		if (!function ||
		    !module_linked_address(symbols, function->module, function->start, &address))
			continue;
		json_open_object(json, NULL);
		json_put_string(json, "path", trail_module_find(trail, function->module)->path);
		json_put_string(json, "name", function->name);
		json_put_unsigned(json, "address", address);
		json_put_unsigned(json, "size", function->end - function->start);
		json_put_bool(json, "is_thumb", functions->isas[id] == TRAIL_ISA_THUMB);
		json_close_object(json);
	}
}
