#include "engine/runtime/regions.h"

#include <string.h>

/* Twice the kernel's usual limit on mappings. */
#define REGIONS_MAX 131072

static struct region regions[REGIONS_MAX];
static size_t count;

static size_t first_ending_after(uint64_t address)
{
	size_t low = 0;
	for (size_t high = count; low < high;) {
		size_t middle = (low + high) / 2;
		if (regions[middle].end > address)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

const struct region *regions_next(uint64_t address)
{
	size_t index = first_ending_after(address);
	return index < count ? &regions[index] : NULL;
}

const struct region *regions_code_at(uint64_t address)
{
	const struct region *region = regions_next(address);
	return region && region->start <= address && (region->flags & REGION_EXECUTABLE) ? region
											 : NULL;
}

static bool continues(const struct region *before, const struct region *after)
{
	return before->end == after->start && before->flags == after->flags &&
	       before->module == after->module &&
	       (!after->module || before->offset + (before->end - before->start) == after->offset);
}

static size_t append(struct region *pieces, size_t used, struct region piece)
{
	if (piece.start >= piece.end || (!piece.flags && !piece.module))
		return used;
	if (used && continues(&pieces[used - 1], &piece)) {
		pieces[used - 1].end = piece.end;
		return used;
	}
	pieces[used] = piece;
	return used + 1;
}

bool regions_set(struct region region)
{
	/* Neighbours that only touch are taken in too, so that they can merge. */
	size_t first = first_ending_after(region.start ? region.start - 1 : 0);
	size_t last = first;
	while (last < count && regions[last].start <= region.end)
		last++;

	struct region pieces[3];
	size_t used = 0;
	if (first < last) {
		struct region before = regions[first];
		before.end = region.start;
		used = append(pieces, used, before);
	}
	used = append(pieces, used, region);
	if (first < last) {
		struct region after = regions[last - 1];
		after.offset += region.end - after.start;
		after.start = region.end;
		used = append(pieces, used, after);
	}

	if (count - (last - first) + used > REGIONS_MAX)
		return false;
	if (first + used != last)
		memmove(&regions[first + used], &regions[last], (count - last) * sizeof(*regions));
	memcpy(&regions[first], pieces, used * sizeof(*regions));
	count = count - (last - first) + used;
	return true;
}
