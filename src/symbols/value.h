/* A program's values, read by their DWARF types into a form that needs no DWARF to show. */
#ifndef SYMBOLS_VALUE_H
#define SYMBOLS_VALUE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define VALUE_STRING_MAX 64
#define VALUE_MEMBERS_MAX 8
#define VALUE_BYTES_MAX 256

enum value_kind {
	VALUE_UNKNOWN, /* optimized out, or of a type that isn't read */
	VALUE_SIGNED,
	VALUE_UNSIGNED,
	VALUE_CHARACTER, /* `bits` is sign-extended if its type is signed */
	VALUE_BOOL,
	VALUE_ENUM, /* `text` is the enumerator; without one, a value is a plain integer */
	VALUE_REAL, /* `text` has the fewest digits that give it back */
	VALUE_POINTER,
	VALUE_STRING, /* a pointer, and the `text` there */
	VALUE_STRUCT, /* its `members` come next, each followed by its own */
	VALUE_ARRAY,  /* likewise */
	VALUE_RAW,    /* the register `name`, which may mean nothing */
};

struct value {
	enum value_kind kind;
	const char *name; /* may be NULL; it lives as long as the symbols */
	uint64_t bits;
	char *text;
	uint32_t members;
	bool is_cut; /* the string, or the list of members, goes on */
};

struct values {
	struct value *items;
	size_t count;
	size_t capacity;
	bool out_of_memory;
};

/* The program's memory. */
struct value_memory {
	bool (*read)(void *context, uint64_t address, void *bytes, size_t size);
	void *context;
};

/* Takes `value.text`. */
void values_add(struct values *values, struct value value);

/* Leaves it zeroed. */
void values_release(struct values *values);

#endif
