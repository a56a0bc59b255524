/* Takes the stamps of `--timing` out from among a log's runs. */
#ifndef RECORD_STAMPS_H
#define RECORD_STAMPS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "engine/protocol.h"

#define STAMP_CYCLE_BITS 48

/* The low half of stamp_cycles(), in a form that compilers vectorise. */
static inline uint32_t stamp_low_cycles(uint32_t first, uint32_t second)
{
	return (second & ~0xffu) | (first >> 8 & 0xff);
}

/* The most words that are split at once; few enough to stay in the first-level cache. */
#define STAMP_BATCH_WORDS 2048u
#define STAMP_BATCH_SLACK 32u /* for vectors that run over the end */

struct stamp_batch {
	uint32_t run_count;
	uint32_t stamp_count;
	uint32_t runs[STAMP_BATCH_WORDS + STAMP_BATCH_SLACK];
	/* For each stamp: the instructions in the batch before it, and its words. */
	uint32_t offsets[STAMP_BATCH_WORDS / 2 + STAMP_BATCH_SLACK];
	uint32_t firsts[STAMP_BATCH_WORDS / 2 + STAMP_BATCH_SLACK];
	uint32_t seconds[STAMP_BATCH_WORDS / 2 + STAMP_BATCH_SLACK];
};

/* Takes words until one is neither a run nor part of a stamp, or the batch is full, and returns how
 * many. Each is read once, since the program can still write to them.
 *
 * `*half` carries a first word over to the next call, and starts as 0. Half a stamp is dropped. */
size_t stamps_split(const uint32_t *words, size_t count, uint32_t *half, struct stamp_batch *out);

#endif
