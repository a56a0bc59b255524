/* Block vectors: how many instructions each span spent in each block. */
#ifndef EXTRACT_BLOCK_VECTORS_H
#define EXTRACT_BLOCK_VECTORS_H

#include "analysis/pair_map.h"
#include "analysis/run_scan.h"
#include "extract/region.h"

/* Instructions that run straight on from one address, through branches that are not taken. */
struct vector_block {
	uint64_t address;
	uint32_t count;
	uint32_t size;
	size_t lengths_at; /* in `lengths` */
};

struct vector_entry {
	uint32_t block;
	uint64_t executions;
};

/* Start with {.scan.trail = trail}. Blocks are numbered from 0 as they are first met. */
struct block_vectors {
	struct run_scan scan;
	struct vector_block *blocks;
	size_t block_count;
	uint8_t *lengths;

	/* The last span's vector. */
	struct vector_entry *entries;
	size_t entry_count;

	struct pair_map numbers;
	uint32_t *entry_of_block; /* from 1 */
	uint32_t *tallies;
	size_t capacities[3];
	size_t lengths_size;
	size_t lengths_capacity;
};

struct trail_error *block_vectors_measure(struct block_vectors *vectors, struct region_span span);
void block_vectors_release(struct block_vectors *vectors);

#define AUTO_BLOCK_VECTORS __attribute__((cleanup(block_vectors_release)))

static inline uint64_t vector_entry_instructions(const struct block_vectors *vectors,
						 struct vector_entry entry)
{
	return entry.executions * vectors->blocks[entry.block].count;
}

/* A number for each instruction's address. Zero it before first use. */
struct address_totals {
	struct pair_map places; /* from 1, in `totals` */
	double *totals;
	size_t capacity;
};

/* Adds to each instruction of the block. */
struct trail_error *address_totals_add(struct address_totals *totals,
				       const struct block_vectors *vectors, uint32_t block,
				       double amount);
double address_totals_get(const struct address_totals *totals, uint64_t address);
void address_totals_release(struct address_totals *totals);

#define AUTO_ADDRESS_TOTALS __attribute__((cleanup(address_totals_release)))

#endif
