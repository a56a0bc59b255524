/* A hash table from two words to a number other than 0. Zero it before use. */
#ifndef ANALYSIS_PAIR_MAP_H
#define ANALYSIS_PAIR_MAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct pair {
	uint64_t first;
	uint64_t second;
};

struct pair_slot {
	struct pair key;
	uint32_t value;
};

struct pair_map {
	struct pair_slot *slots;
	size_t capacity; /* a power of two, at least twice `count` */
	size_t count;
};

static inline uint64_t pair_hash(struct pair key)
{
	const uint64_t golden = 0x9e3779b97f4a7c15;
	return (key.first * golden + key.second) * golden >> 32;
}

/* For a key that will soon be looked up. GCC drops calls of a function that only prefetches. */
static inline __attribute__((always_inline)) void pair_map_prefetch(const struct pair_map *map,
								    struct pair key)
{
	if (map->count)
		__builtin_prefetch(&map->slots[pair_hash(key) & (map->capacity - 1)]);
}

/* Where the key is, or would go. */
static inline struct pair_slot *pair_map_slot(const struct pair_map *map, struct pair key)
{
	for (uint64_t i = pair_hash(key);; i++) {
		struct pair_slot *slot = &map->slots[i & (map->capacity - 1)];
		if ((slot->key.first == key.first && slot->key.second == key.second) ||
		    !slot->value)
			return slot;
	}
}

/* 0 if it is absent. */
static inline uint32_t pair_map_get(const struct pair_map *map, struct pair key)
{
	return map->count ? pair_map_slot(map, key)->value : 0;
}

/* The key must be absent. False if memory runs out. */
bool pair_map_add(struct pair_map *map, struct pair key, uint32_t value);

/* Leaves it empty and usable. */
void pair_map_release(struct pair_map *map);

#endif
