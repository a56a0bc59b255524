#include "analysis/pair_map.h"

#include <stdlib.h>

#include "base/huge_pages.h"

static bool grow(struct pair_map *map)
{
	size_t capacity = map->capacity ? 2 * map->capacity : 256;
	struct pair_map larger = {calloc(capacity, sizeof(struct pair_slot)), capacity, map->count};
	if (!larger.slots)
		return false;
	prefer_huge_pages(larger.slots, capacity * sizeof(struct pair_slot));
	for (size_t i = 0; i < map->capacity; i++)
		if (map->slots[i].value)
			*pair_map_slot(&larger, map->slots[i].key) = map->slots[i];
	free(map->slots);
	*map = larger;
	return true;
}

bool pair_map_add(struct pair_map *map, struct pair key, uint32_t value)
{
	if (2 * (map->count + 1) > map->capacity && !grow(map))
		return false;
	*pair_map_slot(map, key) = (struct pair_slot){key, value};
	map->count++;
	return true;
}

void pair_map_release(struct pair_map *map)
{
	free(map->slots);
	*map = (struct pair_map){0};
}
