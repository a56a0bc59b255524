/* Where a binary's code lies, as its headers say. */
#ifndef HARDWARE_BINARY_LAYOUT_H
#define HARDWARE_BINARY_LAYOUT_H

#include "hardware/binary.h"

struct binary_layout {
	uint64_t base;
	struct bytes_out segments; /* struct binary_segment */
};

/* Also sets the module's build id. */
struct trail_error *elf_read_layout(int descriptor, struct trail_module *module,
				    struct binary_layout *layout);

bool pe_recognise(struct bytes_in file);
struct trail_error *pe_read_layout(struct bytes_in file, struct binary_layout *layout);

/* Names the exported functions in the trail. What is malformed is left out. */
struct trail_error *pe_write_exports(struct bytes_in file, struct trail_writer *writer,
				     uint32_t module);

#endif
