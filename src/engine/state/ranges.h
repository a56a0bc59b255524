/* A small set of address ranges, each with a value. Only the thread whose turn it is uses one. */
#ifndef STATE_RANGES_H
#define STATE_RANGES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define RANGES_MAX 16384

struct range {
	uint64_t start;
	uint64_t end;
	uint64_t value;
};

struct ranges {
	size_t count;
	bool overflowed;
	struct range items[RANGES_MAX]; /* in no order */
};

void ranges_remove(struct ranges *ranges, uint64_t start, uint64_t end);
void ranges_set(struct ranges *ranges, struct range range);

/* One that has an address from `start` to `end`, or NULL. */
const struct range *ranges_find(const struct ranges *ranges, uint64_t start, uint64_t end);

#endif
