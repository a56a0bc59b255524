#include "record/ring_table.h"

#include <string.h>

#include "base/array.h"
#include "trail/search.h"

static uint32_t id_of(const void *item)
{
	return *(const uint32_t *)item;
}

static size_t place_of(const struct ring_table *table, uint32_t id)
{
	return COUNT_LEADING(table->count, id_of(table->items[i]) < id);
}

void *ring_table_find(const struct ring_table *table, uint32_t id)
{
	size_t at = place_of(table, id);
	return at < table->count && id_of(table->items[at]) == id ? table->items[at] : NULL;
}

bool ring_table_add(struct ring_table *table, void *item)
{
	size_t at = place_of(table, id_of(item));
	if (at < table->count && table->items[at] == item)
		return true;
	if (!ARRAY_RESERVE(table->items, table->capacity, table->count + 1))
		return false;
	memmove(table->items + at + 1, table->items + at, (table->count++ - at) * sizeof(void *));
	table->items[at] = item;
	return true;
}

void ring_table_remove(struct ring_table *table, const void *item)
{
	size_t at = place_of(table, id_of(item));
	memmove(table->items + at, table->items + at + 1, (--table->count - at) * sizeof(void *));
}

void ring_table_release(struct ring_table *table)
{
	free(table->items);
	*table = (struct ring_table){0};
}
