#include "analysis/link_tally.h"

#include "base/array.h"
#include "base/huge_pages.h"

/* So few slots are in use that two busy links seldom share one. */
#define SLOTS_PER_NUMBER 4u
#define SLOTS_MIN (1u << 17)

void link_tally_add(struct link_tally *tally, struct run_link link)
{
	struct pair key = {link.from, link.to};
	uint32_t place = pair_map_get(&tally->places, key);
	if (place)
		tally->links[place - 1].count += link.count;
	else if (ARRAY_RESERVE(tally->links, tally->capacity, tally->count + 1) &&
		 pair_map_add(&tally->places, key, (uint32_t)tally->count + 1))
		tally->links[tally->count++] = link;
	else
		tally->out_of_memory = true;
}

static void save_slot(struct link_tally *tally, size_t place)
{
	struct link_slot slot = tally->slots[place];
	uint32_t to = slot.to & ~LINK_DISPLACED;
	uint32_t home = (uint32_t)place ^ (slot.to != to);
	if (to)
		link_tally_add(tally, (struct run_link){(home - link_scatter(to)) & tally->mask, to,
							slot.count});
}

/* A link that loses its slot moves next door, so two busy links can share a home. */
struct link_slot *link_tally_claim(struct link_tally *tally, uint32_t from, uint32_t to)
{
	struct link_slot *home = link_slot_for(tally->slots, tally->mask, from, to);
	size_t next_door = (size_t)(home - tally->slots) ^ 1;
	struct link_slot old = *home, *other = &tally->slots[next_door];
	if (old.to == to)
		return home;
	bool was_displaced = other->to == (to | LINK_DISPLACED);
	*home = (struct link_slot){to, was_displaced ? other->count : 0};
	if (!old.to && !was_displaced)
		return home;
	if (!was_displaced)
		save_slot(tally, next_door);
	*other = (struct link_slot){old.to ? old.to ^ LINK_DISPLACED : 0, old.count};
	return home;
}

bool link_tally_settle(struct link_tally *tally)
{
	for (size_t i = 0; tally->slots && i <= tally->mask; i++)
		save_slot(tally, i);
	free(tally->slots);
	tally->slots = NULL;
	tally->unsettled = 0;
	return !tally->out_of_memory;
}

bool link_tally_expect(struct link_tally *tally, size_t limit, uint32_t total)
{
	size_t count = tally->slots ? tally->mask + (size_t)1 : SLOTS_MIN;
	if (!tally->slots || limit * SLOTS_PER_NUMBER > count ||
	    tally->unsettled + total > UINT32_MAX) {
		link_tally_settle(tally);
		while (limit * SLOTS_PER_NUMBER > count)
			count *= 2;
		tally->slots = count <= UINT32_MAX ? calloc(count, sizeof(*tally->slots)) : NULL;
		tally->mask = (uint32_t)(count - 1);
		tally->out_of_memory |= !tally->slots;
		if (tally->slots)
			prefer_huge_pages(tally->slots, count * sizeof(*tally->slots));
	}
	tally->unsettled += total;
	return !tally->out_of_memory;
}

void link_tally_release(struct link_tally *tally)
{
	free(tally->slots);
	pair_map_release(&tally->places);
}
