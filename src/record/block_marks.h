/* What the sieve needs to know of each block of an address space. One thread at a time adds to it,
 * while any number read with no lock. */
#ifndef RECORD_BLOCK_MARKS_H
#define RECORD_BLOCK_MARKS_H

#include <stddef.h>

#include "record/module_filter.h"

/* The low byte is the block's instructions, and the top two bits its change to the depth of calls,
 * as a signed number. */
enum block_mark {
	MARK_KEPT = 1 << 8,
	MARK_LEAPS = 1 << 9,
	MARK_ENDING_SHIFT = 10,
	MARK_DEPTH_SHIFT = 14,
};

#define BLOCK_MARKS_GROWTHS_MAX 32

/* Zero it before first use. Read `count` before `marks`. */
struct block_marks {
	_Atomic(int16_t *) marks;
	_Atomic uint32_t count;
	size_t capacity;
	int16_t *outgrown[BLOCK_MARKS_GROWTHS_MAX]; /* which readers may still hold */
	size_t outgrown_count;
};

/* Marks the next blocks. Those that the filter leaves out get a count of 0, so that they are not
 * stored. `anonymous` is the space's module for code from no file. */
struct trail_error *block_marks_add(struct block_marks *marks, struct module_filter *filter,
				    uint32_t anonymous, struct trail_block *blocks, size_t count);

/* For a forked child, whose marks are empty. */
struct trail_error *block_marks_copy(struct block_marks *marks, const struct block_marks *parent);

void block_marks_release(struct block_marks *marks);

#endif
