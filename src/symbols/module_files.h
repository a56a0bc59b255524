/* The bytes of the ELF files that describe a module. */
#ifndef SYMBOLS_MODULE_FILES_H
#define SYMBOLS_MODULE_FILES_H

#include "symbols/symbols.h"
#include "trail/attachment.h"

struct module_file {
	const char *bytes; /* they live as long as the symbols */
	size_t size;	   /* 0 if it was not found */
	bool is_needed;	   /* for a debug file: the module has no DWARF without it */
};

/* For any role but a source's. */
struct module_file module_file(struct symbols *symbols, uint32_t module, enum attachment_role role);

#endif
