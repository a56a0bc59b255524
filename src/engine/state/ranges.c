#include "engine/state/ranges.h"

static void append(struct ranges *ranges, struct range range)
{
	if (ranges->count == RANGES_MAX)
		ranges->overflowed = true;
	else if (range.start < range.end)
		ranges->items[ranges->count++] = range;
}

void ranges_remove(struct ranges *ranges, uint64_t start, uint64_t end)
{
	for (size_t i = ranges->count; start < end && i-- > 0;) {
		struct range old = ranges->items[i];
		if (old.end <= start || old.start >= end)
			continue;
		ranges->items[i] = ranges->items[--ranges->count];
		append(ranges, range_clip(old, 0, start));
		append(ranges, range_clip(old, end, UINT64_MAX));
	}
}

void ranges_set(struct ranges *ranges, struct range range)
{
	ranges_remove(ranges, range.start, range.end);
	append(ranges, range);
}

const struct range *ranges_find(const struct ranges *ranges, uint64_t start, uint64_t end)
{
	for (size_t i = 0; i < ranges->count; i++) {
		if (ranges->items[i].start < end && ranges->items[i].end > start)
			return &ranges->items[i];
	}
	return NULL;
}
