/* Choosing among regions without looking inside them. */
#ifndef EXTRACT_PICK_H
#define EXTRACT_PICK_H

#include "extract/region.h"

enum pick_kind {
	PICK_ALL,
	PICK_FIRST,
	PICK_EVERY, /* the first, and each Nth after it */
	PICK_RANDOM,
};

struct picking {
	enum pick_kind kind;
	uint64_t number;
	uint64_t seed;
};

/* Keeps the order. The parts of one invocation stay together. */
void regions_pick(struct regions *regions, struct picking picking);

#endif
