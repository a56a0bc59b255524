/* An ISA's registers as GDB numbers them, and the target description that says so. */
#ifndef GDB_REGISTERS_H
#define GDB_REGISTERS_H

#include <backtrail/replay.h>

#include "base/error.h"

#define REGISTERS_MAX 256
#define REGISTER_BYTES_MAX 4096

/* One register; or with a `count`, that many, named `name`, a number from `first`, and `suffix`. */
struct register_spec {
	const char *name;
	uint16_t bits;
	const char *type;  /* NULL for "int" */
	const char *group; /* may be NULL */
	uint8_t count;
	uint8_t first;
	const char *suffix;
};

struct register_feature {
	const char *name;		   /* "org.gnu.gdb.i386.core" */
	const char *types;		   /* XML, in short lines; may be NULL */
	const struct register_spec *specs; /* ends with {0} */
};

struct register_description {
	enum trail_isa isa;
	const char *architecture; /* as `set architecture` takes it */
	const char *osabi;	  /* "GNU/Linux"; may be NULL */
	bool is_big_endian;
	const char *pc;
	const char *sp;
	const char *fp;		  /* may be NULL */
	const char *last_of_bare; /* the last that a GDB without XML expects; NULL for all */
	const struct register_feature *features; /* ends with {0} */
};

struct register_slot {
	char name[16];
	uint16_t offset; /* as in a `g` packet */
	uint16_t size;
};

/* Registers are numbered from 0, in the order of the description. */
struct register_layout {
	enum trail_isa isa;
	bool is_big_endian;
	char *xml;
	size_t count;
	size_t bare_count;
	size_t size; /* of them all */
	size_t pc;
	size_t sp;
	size_t fp; /* `count` if there is none */
	struct register_slot slots[REGISTERS_MAX];
};

/* One thread's values, in the target's byte order. Zeroed, all are unavailable. */
struct register_values {
	bool is_known[REGISTERS_MAX];
	uint8_t bytes[REGISTER_BYTES_MAX];
};

struct trail_error *register_layout_build(const struct register_description *description,
					  struct register_layout *out);

/* Accepts a zeroed one. */
void register_layout_release(struct register_layout *layout);

/* `layout->count` if there is none. */
size_t register_find(const struct register_layout *layout, const char *name);

/* For a register's low 64 bits. Setting one makes it known. */
uint64_t register_get(const struct register_layout *layout, const struct register_values *values,
		      size_t number);
void register_set(const struct register_layout *layout, struct register_values *values,
		  size_t number, uint64_t value);

/* `components` are XSAVE's bits, which decide whether there are AVX and AVX-512 registers. */
struct trail_error *register_layout_x86_64(uint64_t components, struct register_layout *out);

/* For such a layout. The second changes only what `values` knows. */
void registers_from_x86_64(const struct register_layout *layout, const struct trail_registers *from,
			   struct register_values *out);
void registers_to_x86_64(const struct register_layout *layout, const struct register_values *values,
			 struct trail_registers *out);

#endif
