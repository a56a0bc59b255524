/* What the runtime knows of the guest's mappings: those that are executable, or whose origin would
 * matter if they became so. All of this needs the lock. */
#ifndef RUNTIME_REGIONS_H
#define RUNTIME_REGIONS_H

#include <stdbool.h>
#include <stdint.h>

enum {
	REGION_EXECUTABLE = 1,
	REGION_WRITABLE = 2, /* kept only where executable */
	REGION_SHARED = 4,   /* so it may be written through another view */
};

struct region {
	uint64_t start;
	uint64_t end;
	uint64_t offset; /* of `start` in the module */
	uint32_t module;
	uint32_t flags;
};

/* The first region that ends after `address`, or NULL. Any change invalidates the pointer. */
const struct region *regions_next(uint64_t address);

/* The region that holds `address`, if that is executable. */
const struct region *regions_code_at(uint64_t address);

/* Replaces whatever was in that range. With no flags and no module, only forgets it. Returns false
 * if there are too many regions. */
bool regions_set(struct region region);

#endif
