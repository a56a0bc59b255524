/* Pointers to things that begin with a uint32_t id, in order of that. Zero it before first use. */
#ifndef RECORD_RING_TABLE_H
#define RECORD_RING_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct ring_table {
	void **items;
	size_t count;
	size_t capacity;
};

/* NULL if it is not there. */
void *ring_table_find(const struct ring_table *table, uint32_t id);

/* False if out of memory. An item that is there already stays there once. */
bool ring_table_add(struct ring_table *table, void *item);
void ring_table_remove(struct ring_table *table, const void *item);

/* Leaves the items alone. */
void ring_table_release(struct ring_table *table);
#define AUTO_TABLE __attribute__((cleanup(ring_table_release)))

#endif
