/* Counts how often one number follows another, mostly with one access to memory. */
#ifndef ANALYSIS_LINK_TALLY_H
#define ANALYSIS_LINK_TALLY_H

#include "analysis/pair_map.h"

struct run_link {
	uint32_t from;
	uint32_t to;
	uint64_t count;
};

/* In a slot's `to`: it belongs in the slot next door. */
#define LINK_DISPLACED (1u << 30)

/* Its place in the table and its `to` give its `from`. */
struct link_slot {
	uint32_t to; /* 0 if it is unused */
	uint32_t count;
};

/* Zero it before use. */
struct link_tally {
	struct run_link *links; /* each once; whole after link_tally_settle() */
	size_t count;
	bool out_of_memory;

	size_t capacity;
	struct pair_map places; /* in `links`, from 1 */
	struct link_slot *slots;
	uint32_t mask;
	uint64_t unsettled; /* at least the sum of the slots' counts */
};

/* `to` is not 0 and lacks LINK_DISPLACED, here and below. */
void link_tally_add(struct link_tally *tally, struct run_link link);

/* Readies the slots for `from` below `limit`, and for counts that add up to `total`. */
bool link_tally_expect(struct link_tally *tally, size_t limit, uint32_t total);

static inline uint32_t link_scatter(uint32_t to)
{
	return (uint32_t)(to * UINT64_C(0x9e3779b97f4a7c15) >> 32);
}

/* If its `to` is the link's, add to its count. Otherwise claim it first. */
static inline struct link_slot *link_slot_for(struct link_slot *slots, uint32_t mask, uint32_t from,
					      uint32_t to)
{
	return &slots[(from + link_scatter(to)) & mask];
}

struct link_slot *link_tally_claim(struct link_tally *tally, uint32_t from, uint32_t to);

/* Empties the slots into `links`, and frees them. False if memory ever ran out. */
bool link_tally_settle(struct link_tally *tally);

/* The caller takes `links`. */
void link_tally_release(struct link_tally *tally);

#endif
