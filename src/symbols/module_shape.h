/* How a module's ELF file asks to be loaded. Addresses are as linked. */
#ifndef SYMBOLS_MODULE_SHAPE_H
#define SYMBOLS_MODULE_SHAPE_H

#include "symbols/symbols.h"

#define SHAPE_CONSTANTS_MAX 8

/* A loaded part that the program can't write. The bytes live as long as the symbols. */
struct shape_constant {
	uint64_t address;
	uint64_t size;
	const char *bytes;
};

struct module_shape {
	uint64_t low; /* of all that is loaded */
	uint64_t high;
	uint64_t entry;
	uint64_t dynamic; /* 0 if it has no such section */
	uint64_t headers; /* the program headers; 0 if they are not loaded */
	uint32_t header_count;
	bool is_program; /* and no library */
	size_t constant_count;
	struct shape_constant constants[SHAPE_CONSTANTS_MAX];
};

/* False if no ELF file is at hand. */
bool module_shape(struct symbols *symbols, uint32_t module, struct module_shape *out);

/* The one that holds the address, or NULL. */
const struct shape_constant *module_shape_constant(const struct module_shape *shape,
						   uint64_t address);

/* The address that an offset in the file was linked at. False outside what is loaded. */
bool module_linked_address(struct symbols *symbols, uint32_t module, uint64_t offset,
			   uint64_t *out);

#endif
