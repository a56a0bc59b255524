/* Code that leaves the cache before an instruction that may touch the watched memory. It compares
 * only an address's low 32 bits, and ignores masks, so what it finds are candidates. */
#ifndef TRANSLATOR_WATCH_FILTER_H
#define TRANSLATOR_WATCH_FILTER_H

#include "engine/point_table.h"
#include "engine/translator/decode.h"
#include "engine/translator/emit.h"

/* Filters are large, so watched blocks are short. */
#define WATCHED_INSNS_MAX 32

/* In an exit's detail, above the instruction's index in its block. */
#define WATCH_NEEDS_ALL_REGISTERS 0x80u
#define WATCH_IS_REPEATED 0x40u
#define WATCH_LEAVES_ADDRESS 0x20u /* its low half, in the context's pc */

#define WATCH_WIDEST_ACCESS 64u
#define WATCH_ACCESS_SIZES 7
#define WATCH_MARKS 65536
#define WATCH_LINES (1u << 18)

/* For accesses that only read, then for the others; by the logarithm of their size; by the low 16
 * bits of their address. Not 0 if such an access may touch a range. */
struct watch_marks {
	uint8_t at[2][WATCH_ACCESS_SIZES][WATCH_MARKS];
	/* By more bits of the address: many ranges mark all of the above, and a search is slow. */
	bool lines[WATCH_LINES];
};

struct watch {
	const struct point_table *table;
	const struct watch_marks *marks; /* NULL for one small range, which is compared directly */
	bool reads;			 /* as well as writes */
	bool has_fs_instructions;
};

/* Borrows the table, which has a range, and may fill `marks`, which must lie below 2 GiB. */
void watch_prepare(const struct point_table *table, bool has_fs_instructions,
		   struct watch_marks *marks, struct watch *out);

bool watch_may_overlap(const struct watch *watch, uint32_t address, uint32_t size);

struct watch_filter {
	bool is_conditional; /* otherwise it always leaves */
	uint8_t detail;
	uint8_t base;
	uint8_t index;
	uint8_t scale;
	bool through_fs;
	bool through_gs;
	uint32_t displacement; /* the access overlaps if the sum is below `span` */
	uint32_t span;
	const uint8_t *marks; /* or, unless NULL, if it is marked here */
	uint8_t *misses[2];   /* the ends of short jumps */
};

/* Returns false if the instruction can't touch the memory. */
bool watch_filter_plan(const struct watch *watch, const struct insn *insn, uint64_t next_pc,
		       struct watch_filter *out);

/* The exit's jump goes between these two. r11 must hold the cursor. */
void watch_filter_open(struct emitter *out, struct watch_filter *filter);
void watch_filter_close(struct emitter *out, const struct watch_filter *filter);

#endif
