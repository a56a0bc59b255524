#include "record/ring_modules.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

static struct ring_module *find_equal(const struct ring_modules *modules,
				      const struct bytes_out *packed)
{
	for (size_t i = 0; i < modules->table.count; i++) {
		struct ring_module *module = modules->table.items[i];
		if (module->size == packed->size &&
		    memcmp(module->packed, packed->data, packed->size) == 0)
			return module;
	}
	return NULL;
}

static void destroy(struct ring_module *module)
{
	for (struct ring_names *names = module->names, *next; names; names = next) {
		next = names->next;
		free(names);
	}
	free(module);
}

static void forget_unused(struct ring_modules *modules)
{
	struct ring_module *oldest = NULL;
	for (size_t i = 0; i < modules->table.count; i++) {
		struct ring_module *module = modules->table.items[i];
		if (!module->references && (!oldest || module->last_use < oldest->last_use))
			oldest = module;
	}
	assert(oldest);
	ring_table_remove(&modules->table, oldest);
	modules->unused_weight -= oldest->weight;
	destroy(oldest);
}

struct trail_error *ring_modules_add(struct ring_modules *modules, const struct bytes_out *packed,
				     uint32_t *id)
{
	struct ring_module *module = find_equal(modules, packed);
	if (!module) {
		if (modules->last_id == UINT32_MAX)
			return error_new(TRAIL_ERROR_UNSUPPORTED,
					 "the program has mapped over 4 billion files of code");
		while (modules->unused_weight > RING_UNUSED_MODULE_BYTES)
			forget_unused(modules);
		module = malloc(sizeof(*module) + packed->size);
		if (!module)
			return error_no_memory();
		*module = (struct ring_module){.id = ++modules->last_id,
					       .weight = sizeof(*module) + packed->size,
					       .size = packed->size};
		memcpy(module->packed, packed->data, packed->size);
		if (!ring_table_add(&modules->table, module)) {
			free(module);
			return error_no_memory();
		}
		modules->unused_weight += module->weight;
	}
	module->last_use = ++modules->uses;
	*id = module->id;
	return NULL;
}

struct trail_error *ring_modules_add_names(struct ring_modules *modules, uint32_t id,
					   const struct bytes_out *packed)
{
	struct ring_module *module = ring_table_find(&modules->table, id);
	if (!module)
		return NULL;
	size_t size = sizeof(struct ring_names) + packed->size;
	struct ring_names *names = calloc(1, size);
	if (!names)
		return error_no_memory();
	names->size = packed->size;
	memcpy(names->packed, packed->data, packed->size);
	*(module->last_names ? &module->last_names->next : &module->names) = names;
	module->last_names = names;
	module->weight += size;
	modules->unused_weight += module->references ? 0 : size;
	return NULL;
}

bool ring_modules_gather(const struct ring_modules *modules, uint32_t id, struct ring_table *set)
{
	struct ring_module *module = ring_table_find(&modules->table, id);
	return !module || ring_table_add(set, module);
}

void ring_module_hold(struct ring_modules *modules, struct ring_module *module)
{
	if (module->references++ == 0)
		modules->unused_weight -= module->weight;
}

void ring_module_drop(struct ring_modules *modules, struct ring_module *module)
{
	if (--module->references == 0)
		modules->unused_weight += module->weight;
	module->last_use = ++modules->uses;
}

void ring_modules_release(struct ring_modules *modules)
{
	for (size_t i = 0; i < modules->table.count; i++)
		destroy(modules->table.items[i]);
	ring_table_release(&modules->table);
}
