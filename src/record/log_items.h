/* Finding the edges of items in a log buffer, which its thread may be writing to meanwhile. */
#ifndef RECORD_LOG_ITEMS_H
#define RECORD_LOG_ITEMS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A run, a footprint, or half of a stamp. */
static inline bool log_is_flow(uint32_t word)
{
	return word & 0xff;
}

/* How many of the first `count` words are that. */
size_t log_flow_length(const uint32_t *words, size_t count);

/* From the item at `at`, finds the first that nothing follows, so that it may still change. */
size_t log_last_item(const uint32_t *words, size_t at);

#endif
