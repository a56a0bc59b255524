/* What follows the harness in a benchmark's ELF file, as its last loaded segment:
 *
 *	header, pages, stops, changes, ignored ranges, data, each page's bytes
 *
 * Numbers are 64-bit words in the target's byte order, and the data is padded to a whole word. */
#ifndef HARNESS_PAYLOAD_H
#define HARNESS_PAYLOAD_H

#include <stddef.h>
#include <stdint.h>

#define PAYLOAD_MAGIC 0x31686372616d7462u
#define PAYLOAD_PAGE_BYTES 4096u
#define PAYLOAD_GENERAL_REGISTERS 72
#define PAYLOAD_OTHER_REGISTER_BYTES 2304

/* Each ISA has its own layout. For x86-64, the two parts are those of struct trail_registers. */
struct payload_registers {
	uint64_t general[PAYLOAD_GENERAL_REGISTERS];
	uint8_t others[PAYLOAD_OTHER_REGISTER_BYTES]; /* never swapped */
};

struct payload_header {
	uint64_t magic;
	uint64_t instructions;
	uint64_t page_count;
	uint64_t stop_count;
	uint64_t change_count;
	uint64_t ignored_count;
	uint64_t data_size;
	struct payload_registers initial;
	struct payload_registers final;
};

enum payload_use {
	PAYLOAD_READ = 1,
	PAYLOAD_WRITTEN = 2,
	PAYLOAD_EXECUTED = 4,
};

struct payload_page {
	uint64_t address;
	uint64_t use;
	uint64_t final_hash; /* if it is written; ignored bytes count as zeros */
};

/* The harness traps at one address at a time: that of the next stop. */
struct payload_stop {
	uint64_t address;
	uint64_t skip;	       /* the length of an instruction that must not run; or 0 */
	uint64_t change_count; /* the next so many are applied */
	/* Unless 0, the address is only passed, so many times. Each time it goes on to `hop`, where
	 * the trap waits meanwhile; or if `skip` is set, so many bytes of it move beside a counter.
	 */
	uint64_t passes;
	uint64_t hop;
};

struct payload_change {
	uint64_t place; /* an address, or a place in `general` */
	uint64_t size;	/* 0 for a register */
	uint64_t value; /* for memory, an offset in the data */
};

/* Bytes that other threads changed, and that the region never read. */
struct payload_range {
	uint64_t address;
	uint64_t size;
};

/* The same on a host of either byte order. */
static inline uint64_t payload_hash_page(const uint8_t *bytes)
{
	uint64_t hash = 0;
	for (size_t i = 0; i < PAYLOAD_PAGE_BYTES; i += sizeof(hash)) {
		uint64_t word;
		__builtin_memcpy(&word, bytes + i, sizeof(word));
		if (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)
			word = __builtin_bswap64(word);
		hash = (hash ^ word) * 0x9e3779b97f4a7c15u;
		hash ^= hash >> 32;
	}
	return hash;
}

#endif
