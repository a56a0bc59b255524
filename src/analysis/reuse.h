/* Exact reuse distances: how many other keys were used since this one last was. */
#ifndef ANALYSIS_REUSE_H
#define ANALYSIS_REUSE_H

#include "analysis/pair_map.h"

#define REUSE_FIRST UINT64_MAX

/* Zero it before use. Its memory is in proportion to the distinct keys. */
struct reuse {
	struct pair_map times; /* each key's latest, from 1 */
	uint32_t *tree;	       /* Fenwick's, with a 1 at each of those */
	uint32_t capacity;
	uint32_t now;
};

/* Returns false if memory runs out. */
bool reuse_note(struct reuse *reuse, uint64_t key, uint64_t *distance);
void reuse_release(struct reuse *reuse);

#endif
