/* DWARF's types: reading a value of one, and how the x86-64 System V ABI passes it. */
#ifndef SYMBOLS_TYPES_H
#define SYMBOLS_TYPES_H

#include <elfutils/libdw.h>

#include "symbols/value.h"

/* The type of a variable, member or result, without typedefs and qualifiers. False for void. */
bool type_of(Dwarf_Die *die, Dwarf_Die *out);

/* 0 if unknown. */
uint64_t type_size(Dwarf_Die *type);

bool type_is_record(Dwarf_Die *type);

/* Whether it is x87's long double, and not another real of 16 bytes. */
bool type_is_x87(Dwarf_Die *type);

/* These follow abstract origins and specifications. */
uint64_t die_number(Dwarf_Die *die, unsigned name, uint64_t otherwise);
bool die_flag(Dwarf_Die *die, unsigned name);

struct type_member {
	Dwarf_Die type;
	uint64_t bit_offset; /* UINT64_MAX if it has no fixed place, as a virtual base */
	uint64_t bit_size;   /* 0 unless it is a bit field */
};

/* False unless the child of a record is a base or a member that takes up room. */
bool type_member(Dwarf_Die *child, struct type_member *out);

/* Adds one value, and its members. `bytes` has the type's first `size`. */
void type_read(Dwarf_Die *type, const char *name, const uint8_t *bytes, size_t size,
	       const struct value_memory *memory, struct values *out);

enum abi_class {
	ABI_NONE, /* padding, or nothing at all */
	ABI_INTEGER,
	ABI_SSE,
	ABI_SSE_UPPER,
	ABI_X87,
	ABI_MEMORY,
	ABI_REFERENCE, /* a C++ object that can't be copied bytewise goes by its address */
	ABI_UNKNOWN,
};

/* From ABI_X87 on, the first of `words` stands for the whole. */
struct abi_passing {
	enum abi_class words[2];
	uint64_t size;
	uint64_t alignment;
};

struct abi_passing type_passing(Dwarf_Die *type);

#endif
