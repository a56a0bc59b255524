/* The registers of another server, from its target description. */
#ifndef GDB_STUB_REGISTERS_H
#define GDB_STUB_REGISTERS_H

#include "gdb/registers.h"
#include "rsp/payload.h"

#define STUB_DESCRIPTION_BYTES_MAX (1u << 20)
#define STUB_REGISTERS_MAX 128

/* Adds the named file to `out`. */
typedef struct trail_error *stub_file_fn(void *context, const char *name, struct rsp_buffer *out);

/* Lays out the first feature, and the second if it holds floating-point registers of at most 128
 * bits. A number that the description leaves out gets a slot of no size. `out->xml` is the whole
 * description, with the files that it includes put in place. */
struct trail_error *stub_layout_build(stub_file_fn *read_file, void *context, enum trail_isa isa,
				      bool with_floats, struct register_layout *out);

#endif
