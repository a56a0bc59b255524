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
	uint64_t file; /* this and the next are for views.h */
	bool has_changed;
};

/* The part from `start` to `end`. If there is none, it does not end after its start. */
static inline struct range range_clip(struct range range, uint64_t start, uint64_t end)
{
	range.start = range.start > start ? range.start : start;
	range.end = range.end < end ? range.end : end;
	return range;
}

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
