/* A flow chunk: the path that one stream took through the blocks of one address space.
 *
 * A run is the first `count` instructions of a block. A chunk lists its distinct runs once, then
 * the path as 16-bit indexes into that list. So a reader works out what it needs for each distinct
 * run, and its inner loop is a table lookup that goes backwards as easily as forwards. */
#ifndef TRAIL_FLOW_H
#define TRAIL_FLOW_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

#define FLOW_RUNS_MAX 65536u
#define FLOW_STEPS_MAX (1u << 21)

/* A payload's first byte. */
enum flow_encoding {
	FLOW_ENCODING_PHRASES = 1,
	FLOW_ENCODING_PASSAGES, /* the same, with one more column */
};

/* The parts of that encoding, in order: see docs/format.md. */
enum flow_column {
	FLOW_COLUMN_BLOCKS,
	FLOW_COLUMN_COUNTS,
	FLOW_COLUMN_BACK_LOW,
	FLOW_COLUMN_BACK_HIGH,
	FLOW_COLUMN_LENGTHS,
	FLOW_COLUMNS,
};

struct flow_run {
	uint32_t block; /* its number in the address space, from 0 */
	uint32_t count; /* from 1 */
};

/* A decoded chunk. Zero it before first use; decoding into it again reuses its memory. */
struct flow {
	struct flow_run *runs;
	uint16_t *steps; /* each is below run_count */
	/* For each run, the packed passage that comes before it, or 0. NULL if none has one. */
	uint32_t *passages;
	uint32_t run_count;
	uint32_t step_count;
	struct flow_scratch *scratch;
};

static inline uint32_t flow_passage(const struct flow *flow, size_t run)
{
	return flow->passages ? flow->passages[run] : 0;
}

struct trail_error *flow_decode(struct flow *flow, const uint8_t *payload, size_t size);
void flow_release(struct flow *flow);

/* Only the distinct runs, at a small part of the cost. It leaves no steps. */
struct trail_error *flow_decode_runs(struct flow *flow, const uint8_t *payload, size_t size);

/* Empties it, and makes room for the caller to add so many runs and steps. */
struct trail_error *flow_reserve(struct flow *flow, size_t runs, size_t steps);

/* Sources hand over runs packed in a word. A word whose count is 0 is not a run. */
#define FLOW_WORD(block, count) ((uint32_t)(block) << 8 | (uint32_t)(count))

/* An encoded chunk, borrowed from its encoder until that is next used. */
struct flow_payload {
	const uint8_t *bytes;
	size_t size;
	uint64_t instructions;
	uint32_t passages;
};

/* Gathers one chunk at a time. It belongs to one thread at a time. */
struct flow_encoder;

struct trail_error *flow_encoder_create(struct flow_encoder **out);
void flow_encoder_destroy(struct flow_encoder *encoder);

/* Trades a few MB for speed, in an encoder that will be kept busy. */
void flow_encoder_prefer_huge_pages(struct flow_encoder *encoder);

/* Takes words until one is not a run or the chunk is full, and returns how many it took. */
size_t flow_encoder_add(struct flow_encoder *encoder, const uint32_t *words, size_t count);
bool flow_encoder_is_full(const struct flow_encoder *encoder);

/* The instructions gathered so far in this chunk. */
uint64_t flow_encoder_instructions(const struct flow_encoder *encoder);

/* Compresses the chunk and starts an empty one. `block_base` is added to each word's block. */
struct trail_error *flow_encoder_finish(struct flow_encoder *encoder, uint32_t block_base,
					struct flow_payload *out);

#endif
