#include "analysis/reuse.h"

#include <stdlib.h>

#define CAPACITY_MIN 1024

static void add(struct reuse *reuse, uint32_t time, uint32_t amount)
{
	for (; time <= reuse->capacity; time += time & -time)
		reuse->tree[time] += amount;
}

static uint32_t count_until(const struct reuse *reuse, uint32_t time)
{
	uint32_t count = 0;
	for (; time > 0; time &= time - 1)
		count += reuse->tree[time];
	return count;
}

/* When times run out, each key's becomes its rank. */
static bool renumber(struct reuse *reuse)
{
	size_t count = reuse->times.count;
	size_t capacity = 4 * count + CAPACITY_MIN;
	uint32_t *tree = capacity < INT32_MAX ? calloc(capacity + 1, sizeof(*tree)) : NULL;
	if (!tree)
		return false;
	for (size_t i = 0; i < reuse->times.capacity; i++)
		reuse->times.slots[i].value = count_until(reuse, reuse->times.slots[i].value);
	free(reuse->tree);
	reuse->tree = tree;
	reuse->capacity = (uint32_t)capacity;
	for (reuse->now = 0; reuse->now < count;)
		add(reuse, ++reuse->now, 1);
	return true;
}

bool reuse_note(struct reuse *reuse, uint64_t key, uint64_t *distance)
{
	if (reuse->now == reuse->capacity && !renumber(reuse))
		return false;
	struct pair_slot *slot =
		reuse->times.count ? pair_map_slot(&reuse->times, (struct pair){key, 0}) : NULL;
	if (!slot || !slot->value) {
		*distance = REUSE_FIRST;
		add(reuse, ++reuse->now, 1);
		return pair_map_add(&reuse->times, (struct pair){key, 0}, reuse->now);
	}
	*distance = reuse->times.count - count_until(reuse, slot->value);
	if (*distance) {
		add(reuse, slot->value, UINT32_MAX);
		add(reuse, slot->value = ++reuse->now, 1);
	}
	return true;
}

void reuse_release(struct reuse *reuse)
{
	pair_map_release(&reuse->times);
	free(reuse->tree);
}
