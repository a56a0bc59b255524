/* A ring's modules. The ring's lock guards all of this, but `id` and `packed` never change, and
 * a list of names only grows. */
#ifndef RECORD_RING_MODULES_H
#define RECORD_RING_MODULES_H

#include "base/error.h"
#include "record/ring_table.h"
#include "trail/bytes.h"

/* A module that nothing refers to may still be mapped, so the latest are kept. */
#define RING_UNUSED_MODULE_BYTES ((uint64_t)1 << 20)

struct ring_names {
	_Atomic(struct ring_names *) next;
	size_t size;
	uint8_t packed[];
};

struct ring_module {
	uint32_t id;
	size_t references;
	uint64_t last_use;
	uint64_t weight; /* with its names */
	_Atomic(struct ring_names *) names;
	struct ring_names *last_names;
	size_t size;
	uint8_t packed[]; /* its chunk, with no owner yet */
};

struct ring_modules {
	struct ring_table table;
	uint64_t unused_weight;
	uint32_t last_id;
	uint64_t uses;
};

/* An equal module that is still kept gives the same id. */
struct trail_error *ring_modules_add(struct ring_modules *modules, const struct bytes_out *packed,
				     uint32_t *id);

/* A module that is no longer kept takes none. */
struct trail_error *ring_modules_add_names(struct ring_modules *modules, uint32_t id,
					   const struct bytes_out *packed);

/* Adds the module to `set` unless it is unknown. False if out of memory. */
bool ring_modules_gather(const struct ring_modules *modules, uint32_t id, struct ring_table *set);

void ring_module_hold(struct ring_modules *modules, struct ring_module *module);
void ring_module_drop(struct ring_modules *modules, struct ring_module *module);

void ring_modules_release(struct ring_modules *modules);

#endif
