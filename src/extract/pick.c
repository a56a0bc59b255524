#include "extract/pick.h"

#include "extract/random.h"

void regions_pick(struct regions *regions, struct picking picking)
{
	const enum pick_kind kind = picking.kind;
	const uint64_t number = picking.number;
	uint64_t total = 0, seen = 0, taken = 0;
	for (size_t i = 0; i < regions->count; i++)
		total += regions->items[i].part <= 1;
	size_t kept = 0;
	bool takes = false;
	for (size_t i = 0; i < regions->count; i++) {
		if (regions->items[i].part <= 1) {
			takes = kind == PICK_ALL || (kind == PICK_FIRST && seen < number) ||
				(kind == PICK_EVERY && seen % number == 0) ||
				(kind == PICK_RANDOM &&
				 random_fraction(&picking.seed) * (double)(total - seen) <
					 (double)(number - taken));
			seen++;
			taken += takes;
		}
		if (takes)
			regions->items[kept++] = regions->items[i];
	}
	regions->count = kept;
}
