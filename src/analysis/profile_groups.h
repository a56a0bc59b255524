/* Rows that are found by a key rather than by a function's id. */
#ifndef ANALYSIS_PROFILE_GROUPS_H
#define ANALYSIS_PROFILE_GROUPS_H

#include "analysis/pair_map.h"
#include "analysis/profile_tally.h"

struct group {
	struct tally tally;
	struct profile_row row;
	bool wanted;
};

/* Group 0 takes whatever belongs to no row. */
struct groups {
	struct group *items;
	size_t count;
	size_t capacity;
	struct pair_map by_key;
};

/* Release them even after a failure. */
struct trail_error *groups_init(struct groups *groups);
void groups_release(struct groups *groups);

/* The group with this key, which starts as `row` if it is new. 0 if memory runs out. */
uint32_t groups_find(struct groups *groups, struct pair key, const struct profile_row *row);

struct trail_error *groups_gather(const struct groups *groups, struct profile *out);

#endif
