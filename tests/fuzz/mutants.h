/* Seeded mutations, for running a fuzz target briefly with no need for libFuzzer. */
#ifndef FUZZ_MUTANTS_H
#define FUZZ_MUTANTS_H

#include "base/cleanup.h"
#include "trail/testing.h"

static inline size_t mutate(uint8_t *data, size_t size, uint64_t *seed)
{
	size_t at = random_below(seed, size);
	size_t from = random_below(seed, size);
	size_t room = size - (at > from ? at : from);
	switch (random_below(seed, 8)) {
	case 0:
		memmove(data + at, data + from, random_below(seed, room < 300 ? room : 300));
		break;
	case 1:
		memset(data + at, 0xff, room < 8 ? room : 8);
		break;
	case 2:
		return at + 1;
	default:
		data[at] += (uint8_t)(random_below(seed, 7) - 3);
	}
	return size;
}

/* Returns how many of them the target accepted. */
static inline size_t feed_mutants(bool (*target)(const uint8_t *, size_t), const void *original,
				  size_t size, size_t count)
{
	size_t accepted = 0;
	for (uint64_t seed = size; count > 0; count--) {
		AUTO_FREE uint8_t *data = malloc(size);
		REQUIRE(data);
		memcpy(data, original, size);
		size_t left = size;
		for (uint32_t changes = 1 + random_below(&seed, 4); changes > 0; changes--)
			left = mutate(data, left, &seed);
		accepted += target(data, left);
	}
	return accepted;
}

#endif
