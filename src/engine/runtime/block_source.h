/* Fetches guest code for the translator, with the faults that a processor's fetch would raise. */
#ifndef RUNTIME_BLOCK_SOURCE_H
#define RUNTIME_BLOCK_SOURCE_H

#include "engine/runtime/cache.h"

struct guest_code {
	struct block_source source;
	uint64_t module_offset;
	uint32_t module;
	/* A copy, so that the trail holds exactly what was translated. */
	uint8_t bytes[BLOCK_BYTES_MAX];
};

/* Needs the lock. */
bool block_source_read(uint64_t pc, uint64_t stack_pointer, struct guest_code *out,
		       struct cache_failure *failure);

/* The signal for a first instruction that can't be decoded. */
void block_source_explain(const struct guest_code *code, enum decode_status status,
			  struct cache_failure *failure);

#endif
